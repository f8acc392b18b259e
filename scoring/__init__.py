"""The deterministic core: no Kafka, no asyncio and no wall clock."""
