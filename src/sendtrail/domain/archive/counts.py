"""The store of counts by time, tenant and type, for charts and the daily views."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from math import ceil

from sendtrail.domain.archive.store import read_back
from sendtrail.domain.events.model import Event
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, advisory_lock, transaction
from sendtrail.infra.kafka.raw import RawEvent

# The most seconds that a delivery took, for each class. Slower ones are classed by whole days.
_CLASSES = (1, 2, 3, 5, 10, 20, 30, 60, 120, 300, 900, 3600, 4 * 3600)
_DAY = 24 * 3600
_LONGEST = 365 * _DAY  # More than this is a wrong date.
_PROMPT = 10  # Only of a slower delivery is the archive asked whether it was scheduled.
_EPOCH, _MINUTE = datetime.fromtimestamp(0, UTC), timedelta(minutes=1)

Key = tuple[int, int, str, str]  # the minute since 1970, the delivery's class, tenant and type


def key_of(event: Event) -> Key:
    at, seconds = event.created_at or event.raw.received_at, 0
    if event.type == "email.delivered":
        took = (at - event.email_created_at).total_seconds()
        if took <= _CLASSES[-1]:
            seconds = _CLASSES[bisect_left(_CLASSES, took)]
        elif took <= _LONGEST:
            seconds = ceil(took / _DAY) * _DAY
    return (at - _EPOCH) // _MINUTE, seconds, event.tenant or "", event.type


class Tally:
    """Counts events on their way into the archive.

    Scheduled mail has no delivery time, since no event says when it was due.
    """

    def __init__(self) -> None:
        self._keys: list[Key] = []
        self._slow: list[tuple[str, Key]] = []  # deliveries, with their email's id
        self._scheduled: set[str] = set()
        self.fresh_types: list[str] = []  # of all but the backfilled

    def note(self, event: Event | RawEvent) -> Event | RawEvent:
        if isinstance(event, Event):
            key = key_of(event)
            if key[1] > _PROMPT and event.email_id:
                self._slow.append((event.email_id, key))
            else:
                self._keys.append(key)
            if event.type == "email.scheduled" and event.email_id:
                self._scheduled.add(event.email_id)
            if event.raw.source != "backfill":
                self.fresh_types.append(event.type)
        return event

    def store(self, db: Database, sign: int = 1) -> None:
        """Call it once the events are in the archive."""
        scheduled = _scheduled_among(db, [email_id for email_id, _ in self._slow])
        slow = [_untimed(key) if email_id in scheduled else key for email_id, key in self._slow]
        _add_keys(db, self._keys + slow, sign)

    def correct_earlier(self, db: Database, new_ids: Sequence[str]) -> None:
        """Take the time off deliveries that were counted before the news of their scheduling."""
        if not self._scheduled:
            return
        query = """
            SELECT unnest(array_agg(event_id) FILTER (WHERE type = 'email.delivered'))
            FROM sendtrail.archive WHERE email_id = ANY(%b) AND event_id <> ALL(%b)
            GROUP BY email_id HAVING NOT bool_or(type = 'email.scheduled')
        """
        earlier = [id_ for (id_,) in db.execute(query, [list(self._scheduled), list(new_ids)])]
        keys = [key_of(event) for event in read_back(db, earlier) if isinstance(event, Event)]
        _add_keys(db, slow := [key for key in keys if key[1] > _PROMPT], -1)
        _add_keys(db, map(_untimed, slow), 1)


def add(db: Database, events: Iterable[Event], sign: int = 1) -> None:
    """Count events, in the transaction that changes them in the archive."""
    tally = Tally()
    for event in events:
        tally.note(event)
    tally.store(db, sign)


def _untimed(key: Key) -> Key:
    return key[0], 0, key[2], key[3]


def _scheduled_among(db: Database, email_ids: list[str]) -> set[str]:
    if not email_ids:
        return set()
    # The OFFSET keeps the planner to the index of emails.
    query = """
        SELECT email_id FROM (
            SELECT email_id, type FROM sendtrail.archive WHERE email_id = ANY(%b) OFFSET 0) AS known
        WHERE type = 'email.scheduled'
    """
    return {email_id for (email_id,) in db.execute(query, [email_ids])}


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
    db: Database, grain: str, reach: Reach, first: datetime, last: datetime
) -> list[tuple[datetime, str, int, int]]:
    """Return each period's events by type and by how long a delivery took."""
    tenant = tenant_of(reach)
    query = """
        SELECT period, type, seconds, sum(events)::bigint FROM sendtrail.event_counts
        WHERE grain = %s AND of_all = %s AND tenant = %s AND period BETWEEN %s AND %s
        GROUP BY period, type, seconds
    """
    with transaction(db):
        return db.execute(query, [grain, tenant is None, tenant or "", first, last]).fetchall()


def fold(db: Database) -> None:
    with transaction(db):
        advisory_lock(db, "counts")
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
        advisory_lock(db, "counts")
        db.execute("""
            DELETE FROM sendtrail.counts USING sendtrail.grains
            WHERE counts.grain = grains.grain AND grains.grain <> 'day' AND period < kept_since
        """)
