"""The web layer's backend on a worker: it reaches the whole fleet through Kafka."""
