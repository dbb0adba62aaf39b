"""What every part of Sendtrail shares: the event model, settings, Kafka and the database."""
