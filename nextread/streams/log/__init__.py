"""Topics as logs: one small interface, and Kafka behind it."""
