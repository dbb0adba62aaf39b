"""Kafka's clients, our topics, and the records of the raw topic."""
