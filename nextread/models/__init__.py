"""Counts and the models that rank from them. Nothing here knows of Kafka, files or HTTP."""
