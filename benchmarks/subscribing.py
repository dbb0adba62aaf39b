"""`subscribe()` beside a bare loop that consumes and decodes."""

import io
import threading
import time
import uuid
from contextlib import closing

import fastavro
from confluent_kafka import Consumer

import sendtrail
from benchmarks import report
from benchmarks.rig import account, fresh_rig
from benchmarks.workload import Workload, count_distinct
from sendtrail.domain.events.formats import AVRO_HEADER, SCHEMA

WORKLOADS = [Workload(tenants=1, body_bytes=size) for size in (400, 2000, 100_000)]
_TIME_LIMIT_SECONDS = 300


def run(options):
    for workload in options.workloads or WORKLOADS:
        report.heading(f"A tenant reading its topic: {workload}")
        with fresh_rig() as rig:
            rig.put_on_raw_topic(webhooks := workload.webhooks(options.events))
            rig.catch_up()
            topic = rig.topics.of_tenant(workload.tenant_names[0])
            account(count_distinct(webhooks), rig.count_routed())
            events = rig.count_routed([topic])["routed"]
            rates = {read: [] for read in (with_subscribe, with_a_bare_loop)}
            for _ in range(options.rounds):
                for read, rounds in rates.items():
                    counter = Counter(events)
                    read(topic, rig.settings.kafka | {"group.id": str(uuid.uuid4())}, counter)
                    rounds.append(counter.rate())
        for name, rounds in zip(("subscribe()", "bare loop"), rates.values(), strict=True):
            report.figure(name, rounds)
        report.ratio("subscribe() beside the bare loop", *rates.values())


class Counter:
    """Times the events from the first to the last."""

    def __init__(self, expected):
        self._expected, self._ids = expected, []
        self.done = threading.Event()
        self._limit = threading.Timer(_TIME_LIMIT_SECONDS, self.done.set)
        self._limit.start()

    def note(self, event_id):
        if not self._ids:
            self._first_at = time.monotonic()
        self._ids.append(event_id)
        if len(self._ids) == self._expected:
            self._last_at = time.monotonic()
            self.done.set()

    def rate(self):
        self._limit.cancel()
        account(self._expected, {"handled": len(self._ids), "distinct": len(set(self._ids))})
        return self._expected / (self._last_at - self._first_at)


def with_subscribe(topic, kafka, counter):
    sendtrail.subscribe(
        lambda event: counter.note(event.event_id),
        topic=topic,
        kafka=kafka,
        on_failure="stop",
        stop=counter.done,
    )


def with_a_bare_loop(topic, kafka, counter):
    schema, skipped = fastavro.parse_schema(SCHEMA), len(AVRO_HEADER)
    # By default the client would stall for a second whenever its queue fills.
    tuned = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    with closing(Consumer(kafka | tuned)) as consumer:
        consumer.subscribe([topic])
        while not counter.done.is_set():
            for message in consumer.consume(100, 0.01):
                event = fastavro.schemaless_reader(io.BytesIO(message.value()[skipped:]), schema)
                counter.note(event["event_id"])
