"""The store of counts by time, tenant and type, for charts and the daily views."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from sendtrail.database import Database, take_turn, transaction
from sendtrail.events import Event
from sendtrail.raw import RawEvent

# The most seconds that a delivery took, for each class. The last takes all that are slower.
_CLASSES = (1, 2, 3, 5, 10, 20, 30, 60, 120, 300, 900, 3600, 4 * 3600, 24 * 3600)
_LIMITS = [timedelta(seconds=seconds) for seconds in _CLASSES[:-1]]
_EPOCH, _MINUTE = datetime.fromtimestamp(0, UTC), timedelta(minutes=1)

Key = tuple[int, int, str, str]  # the minute since 1970, the delivery's class, tenant and type


def key_of(event: Event) -> Key:
    at, seconds = event.created_at or event.raw.received_at, 0
    if event.type == "email.delivered":
        seconds = _CLASSES[bisect_left(_LIMITS, at - event.email_created_at)]
    return (at - _EPOCH) // _MINUTE, seconds, event.tenant or "", event.type


class Tally:
    """Counts events on their way into the archive."""

    def __init__(self) -> None:
        self._keys: list[Key] = []
        self.fresh_types: list[str] = []  # of all but the backfilled

    def note(self, event: Event | RawEvent) -> Event | RawEvent:
        if isinstance(event, Event):
            self._keys.append(key_of(event))
            if event.raw.source != "backfill":
                self.fresh_types.append(event.type)
        return event

    def store(self, db: Database) -> None:
        _add_keys(db, self._keys, 1)


def add(db: Database, events: Iterable[Event], sign: int = 1) -> None:
    """Count events, in the transaction that changes them in the archive."""
    _add_keys(db, map(key_of, events), sign)


def _add_keys(db: Database, keys: Iterable[Key], sign: int) -> None:
    if counted := Counter(keys):
        db.execute(
            """
            INSERT INTO sendtrail.new_counts (minute, seconds, tenant, type, events)
            SELECT to_timestamp(minute * 60), seconds, tenant, type, events * %s
            FROM unnest(%b::bigint[], %b::integer[], %b::text[], %b::text[], %b::integer[])
                AS counted (minute, seconds, tenant, type, events)
            """,
            [sign, *map(list, zip(*counted, strict=True)), list(counted.values())],
        )


def read_counts(
    db: Database, grain: str, tenant: str | None, first: datetime, last: datetime
) -> list[tuple[datetime, str, int, int]]:
    """Return each period's events by type and by how long a delivery took."""
    query = """
        SELECT period, type, seconds, sum(events)::bigint FROM sendtrail.event_counts
        WHERE grain = %s AND of_all = %s AND tenant = %s AND period BETWEEN %s AND %s
        GROUP BY period, type, seconds
    """
    with transaction(db):
        return db.execute(query, [grain, tenant is None, tenant or "", first, last]).fetchall()


def fold(db: Database) -> None:
    with transaction(db):
        take_turn(db, "counts")
        db.execute("""
            WITH folded AS (DELETE FROM sendtrail.new_counts)
            INSERT INTO sendtrail.counts AS known
            SELECT grain, of_all, tenant, period, type, seconds, sum(events)
            FROM sendtrail.unfolded_counts GROUP BY grain, of_all, tenant, period, type, seconds
            ON CONFLICT (grain, of_all, tenant, period, type, seconds)
            DO UPDATE SET events = known.events + excluded.events
        """)


def prune(db: Database) -> None:
    with transaction(db):
        take_turn(db, "counts")
        db.execute("""
            DELETE FROM sendtrail.counts USING sendtrail.grains
            WHERE counts.grain = grains.grain AND grains.grain <> 'day' AND period < kept_since
        """)
