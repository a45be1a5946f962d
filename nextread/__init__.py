"""A real-time news recommender on Kafka."""
