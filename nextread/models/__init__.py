"""The models, one to a file. Nothing here knows of Kafka, files or HTTP."""
