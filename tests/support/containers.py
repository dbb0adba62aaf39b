from contextlib import contextmanager


@contextmanager
def container_servers():
    from testcontainers.kafka import KafkaContainer
    from testcontainers.postgres import PostgresContainer

    kafka = (
        KafkaContainer()
        .with_kraft()
        .with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        .with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        .with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
    )
    with kafka, PostgresContainer("postgres:17", driver=None) as postgres:
        yield {
            "SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS": kafka.get_bootstrap_server(),
            "SENDTRAIL_DATABASE_URL": postgres.get_connection_url(),
        }
