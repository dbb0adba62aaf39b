"""What Kafka holds, in temporary tables that end with the transaction."""

from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import Message

from sendtrail.domain.events.formats import REPLAY_HEADER, decode_record, format_of
from sendtrail.domain.routing.claims import dedupe_key
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.raw import read_raw
from sendtrail.infra.kafka.topics import REASON_HEADER, Topics
from sendtrail.infra.settings import Format

_TABLES = """
    CREATE TEMPORARY TABLE written (
        event_id text COLLATE "C", dedupe_key text COLLATE "C", milliseconds bigint,
        topic text, dead boolean, reason text, filled_tenant text) ON COMMIT DROP;
    CREATE TEMPORARY TABLE waiting (event_id text COLLATE "C") ON COMMIT DROP
"""


class Evidence:
    """`written` has the router's records, and `waiting` the raw ones that it has yet to read."""

    def __init__(self, db: Database, topics: Topics, on_record: Callable[[], None]) -> None:
        self._db = db
        self._topics = topics
        self._on_record = on_record
        self._tenants: dict[str, str | None] = {}  # by topic
        self.formats: dict[str, Format] = {}  # of each tenant's topic
        db.execute(_TABLES)

    def take_written(self, records: Iterable[Message]) -> int:
        return self._copy("written", filter(None, map(self._describe_if_ours, records)))

    def take_waiting(self, records: Iterable[Message]) -> int:
        raws = map(read_raw, records)
        return self._copy("waiting", ([r.event_id] for r in raws if r.source != "backfill"))

    def _describe_if_ours(self, message: Message) -> list[object] | None:
        try:
            return self._describe(message)
        except AttributeError, KeyError, SendtrailError, TypeError, ValueError:
            return None

    def _describe(self, message: Message) -> list[object]:
        record: Any = message  # The stubs make every part optional.
        topic, headers = record.topic(), {name: value.decode() for name, value in record.headers()}
        is_dead = topic == self._topics.dead
        event_id = record.key().decode() if is_dead else headers["ce_id"]
        replay_id, reason = headers.get(REPLAY_HEADER), headers.get(REASON_HEADER)
        if not reason and topic not in self._tenants and (tenant := decode_record(message).tenant):
            self._tenants[topic] = tenant if topic == self._topics.of_tenant(tenant) else None
            if self._tenants[topic]:
                self.formats[tenant] = format_of(record.value())
        # A refilled archive lacks the tenants that came of a cause, a replay or a later rule.
        filled = self._tenants.get(topic)
        claimed = replay_id and dedupe_key(replay_id, event_id)
        return [event_id, claimed, record.timestamp()[1], topic, is_dead, reason, filled]

    def _copy(self, table: str, rows: Iterable[list[Any]]) -> int:
        with self._db.cursor() as cursor:
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
                    self._on_record()
            count = cursor.rowcount
        self._db.execute(f"ANALYZE {table}")
        return count
