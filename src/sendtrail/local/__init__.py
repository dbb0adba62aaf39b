"""What `up` runs on this machine: Kafka, Postgres and the services, under one supervisor."""
