from prometheus_client import Counter, Gauge, Histogram

RECORDS = Counter("sendtrail_consumer_records", "Raw records handled, repeats included.")
FAILURES = Counter("sendtrail_consumer_failures", "Steps that failed and were tried again.")
TRUNCATIONS = Counter("sendtrail_consumer_truncations", "Logs that Kafka lost, in part or whole.")
BATCH_SECONDS = Histogram("sendtrail_consumer_batch_seconds", "Time taken to handle a batch.")
LAG = Gauge("sendtrail_consumer_lag", "Records that the group has yet to handle.", ["partition"])
LOST = Gauge("sendtrail_consumer_lost_records", "Records that Kafka dropped before they were read.")
WATERMARK = Gauge(
    "sendtrail_consumer_watermark_timestamp_seconds",
    "The group has handled every event that was acknowledged before this time.",
)
