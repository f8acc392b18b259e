"""Kafka and Faust: connections, tables, the worker and the local broker."""
