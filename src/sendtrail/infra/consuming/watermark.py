"""Following a consumer group's progress.

One email's events lie on different partitions, so no single offset says what time has been
reached. Instead: note the time, then fetch every partition's end. Once the stored positions have
reached them all, that time is the watermark.
"""

from datetime import datetime

from sendtrail.infra.consuming import positions
from sendtrail.infra.consuming.metrics import LoopMetrics
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import TopicState


class WatermarkTracker:
    def __init__(self, consumer: str, metrics: LoopMetrics) -> None:
        self._metrics = metrics
        self._consumer = consumer
        self._goal: tuple[datetime, TopicState] | None = None

    def update(self, db: Database, noted_at: datetime, topic: TopicState) -> datetime | None:
        """Take in the topic's state, as fetched after `noted_at`, and return the watermark."""
        progress = positions.read_progress(db, self._consumer, topic.id)
        if not self._goal or self._goal[1].id != topic.id:
            self._goal = (noted_at, topic)
        goals = (self._goal, (noted_at, topic))
        reached = [time for time, state in goals if not any(progress.lags(state).values())]
        watermark = max(reached, default=progress.watermark)
        if reached:
            positions.raise_watermark(db, self._consumer, max(reached))
            self._goal = (noted_at, topic)

        for partition, lag in progress.lags(topic).items():
            self._metrics.lag(partition).set(lag)
        self._metrics.lost.set(progress.lost)
        self._metrics.watermark.set(watermark.timestamp() if watermark else 0)
        return watermark
