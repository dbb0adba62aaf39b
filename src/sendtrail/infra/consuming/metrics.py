from prometheus_client import Counter, Gauge, Histogram

_BY = ["topic"]
_RECORDS = Counter("sendtrail_consumer_records", "Records handled, repeats included.", _BY)
_FAILURES = Counter("sendtrail_consumer_failures", "Steps that failed and were tried again.", _BY)
_TRUNCATIONS = Counter("sendtrail_consumer_truncations", "Times that Kafka lost records.", _BY)
_BATCH_SECONDS = Histogram("sendtrail_consumer_batch_seconds", "Time taken by a batch.", _BY)
_LAG = Gauge("sendtrail_consumer_lag", "Records yet to be handled.", [*_BY, "partition"])
_LOST = Gauge("sendtrail_consumer_lost_records", "Records that Kafka dropped unread.", _BY)
_NEEDS_REPAIR = Gauge("sendtrail_consumer_needs_repair", "1 if it needs `repair`.", _BY)
_WATERMARK = Gauge(
    "sendtrail_consumer_watermark_timestamp_seconds",
    "The group has handled every event that was acknowledged before this time.",
    _BY,
)


class LoopMetrics:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self.records = _RECORDS.labels(topic)
        self.failures = _FAILURES.labels(topic)
        self.truncations = _TRUNCATIONS.labels(topic)
        self.batch_seconds = _BATCH_SECONDS.labels(topic)
        self.lost = _LOST.labels(topic)
        self.needs_repair = _NEEDS_REPAIR.labels(topic)
        self.watermark = _WATERMARK.labels(topic)

    def lag(self, partition: int) -> Gauge:
        return _LAG.labels(self._topic, partition)
