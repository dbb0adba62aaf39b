"""Settings, logs, Postgres, Kafka, the batch loop and HTTP serving. It knows nothing of email."""
