"""Topics as logs: one small interface, and Kafka or SQLite behind it."""
