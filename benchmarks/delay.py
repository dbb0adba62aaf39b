"""The delay from the gateway's receipt of an event to a tenant's consumer, under a steady load."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

from confluent_kafka import TopicPartition

from benchmarks.load import post_all
from sendtrail.cluster import Cluster
from sendtrail.formats import decode_record
from sendtrail.kafka import make_consumer
from sendtrail.topics import Topics

EVENTS_PER_SECOND = 1000
WATCHED_TENANTS = 10  # Whatever their number, so that watching costs the same.


def measure_delay(pipeline, settings, requests):
    """Post the requests at a steady rate. Return the median delay and the 99th percentile."""
    cluster, prefix = Cluster(settings), Topics(settings).tenant_prefix
    topics = sorted(topic for topic in cluster.partition_counts() if topic.startswith(prefix))
    ends = [TopicPartition(t, 0, cluster.state_of(t).ends[0]) for t in topics[:WATCHED_TENANTS]]

    def play():
        post_all(pipeline.port, requests, connections=64, per_second=EVENTS_PER_SECOND)
        pipeline.finish()

    required = {"group.id": "bench", "enable.auto.commit": False}
    consumer = make_consumer(settings, defaults={}, required=required)
    delays = []
    with closing(consumer), ThreadPoolExecutor() as pool:
        consumer.assign(ends)
        consumer.poll(1)  # to connect
        playing = pool.submit(play)
        while (message := consumer.poll(1)) is not None or not playing.done():
            if message is not None:
                delay = datetime.now(UTC) - decode_record(message).received_at
                delays.append(delay.total_seconds())
        playing.result()
    return statistics.median(delays), statistics.quantiles(delays, n=100)[-1]
