"""The router's dedupe and routing on Quix Streams, exactly once, with its default settings.

It reads and encodes an event with Sendtrail's own functions, so that only the rest is compared.
"""

import json
import sys
import time
from datetime import datetime
from functools import cache

from quixstreams import Application
from quixstreams.kafka import ConnectionConfig
from quixstreams.models import Serializer, Topic

from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.kafka.raw import RECEIVED_AT, RawEvent
from sendtrail_router.destinations import Destination
from sendtrail_router.records import event_record


class RecordValue(Serializer):
    def __call__(self, record, ctx):
        return record.value


def route(kafka, raw_topic, group, prefix, state_dir, records):
    """Route so many records and commit. At the last, print when the first came."""
    app = Application(
        ConnectionConfig.from_librdkafka_dict(kafka),
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=state_dir,
    )
    tenancy, seen, started = Tenancy("tenant_id"), 0, None

    def is_first_copy(_body, state):
        nonlocal seen, started
        seen, started = seen + 1, started or time.monotonic()
        if seen == records:
            print(started, flush=True)
            app.stop()
        if is_first := not state.exists("seen"):
            state.set("seen", 1)
        return is_first

    def to_record(body, event_id, _timestamp, headers):
        received_at = datetime.fromisoformat(dict(headers)[RECEIVED_AT].decode())
        event = read_event(RawEvent(event_id, body, received_at), tenancy)
        return event_record(event, "routed", Destination(prefix + event.tenant, "avro"))

    @cache
    def topic_named(name):
        return Topic(name, key_serializer="str", value_serializer=RecordValue())

    raw = app.topic(raw_topic, key_deserializer="str", value_deserializer="bytes")
    (
        app.dataframe(raw)
        .filter(is_first_copy, stateful=True)
        .apply(to_record, metadata=True)
        .set_headers(lambda record, *_: record.headers)
        .to_topic(lambda record, *_: topic_named(record.topic), key=lambda record: record.key)
    )
    app.run()


if __name__ == "__main__":
    route(**json.load(sys.stdin))
