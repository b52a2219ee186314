"""The stages over Kafka and Redis."""
