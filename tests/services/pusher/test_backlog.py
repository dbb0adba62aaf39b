"""Whatever is read, sent and settled in whatever order, a crash skips no event."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from sendtrail.domain.push.archived import LATE_ARRIVAL
from sendtrail.domain.push.model import Endpoint, Position
from sendtrail_pusher.backlog import Backlog, TopicView
from sendtrail_pusher.reader import OVERHEAD_BYTES, Chunk, Record

NOW, HOUR = datetime(2027, 1, 1, tzinfo=UTC), timedelta(hours=1)
OWNER = {"id": "ep_1", "tenant": "acme", "route": None, "url": "", "secret": ""}
ENDPOINT = Endpoint(**OWNER, starts_at=NOW - HOUR, created_at=NOW - HOUR)
END = 12


def resumed(position):
    backlog = Backlog(ENDPOINT, position)
    backlog.capacity = 4 * OVERHEAD_BYTES
    return backlog


def chunk(partition, start, end):
    records = [Record(at, "msg", "a.b", NOW, {}, b"{}", False, True) for at in range(start, end)]
    return Chunk(("topic", partition), "id", start, end, records)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from("rrsssddac"), st.integers(0, 2 * END)), min_size=30))
def test_the_stored_position_never_passes_an_event_that_is_not_settled(steps):
    backlog, in_flight, settled = resumed(Position("id", {0: 0, 1: 0}, NOW)), [], set()
    for step, number in steps:
        if step == "r":
            backlog.add_chunk(chunk(number % 2, number // 4, END))
        elif step == "s" and backlog:
            in_flight.append(backlog.take())
        elif step == "d" and in_flight:
            backlog.settle(done := in_flight.pop(number % len(in_flight)))
            settled.add((done.partition, done.offset))
        elif step == "a":
            backlog.read_again()
        elif step == "c":
            backlog, in_flight = resumed(backlog.position()), []
        offsets = backlog.position().offsets
        assert {(p, at) for p in offsets for at in range(offsets[p])} <= settled
        assert len(backlog) <= 4


def test_the_archive_is_read_from_the_last_watermark_that_was_reached():
    backlog = resumed(Position("id", {0: 0}, NOW - HOUR))
    backlog.add_chunk(chunk(0, 0, 1))
    backlog.settle(backlog.take())
    backlog.follow(TopicView("id", {0: 1}, NOW, NOW), backlog.position())
    for _ in range(2):  # The topic goes on, and the endpoint does not.
        backlog.follow(TopicView("id", {0: 9}, NOW + HOUR, NOW + HOUR), backlog.position())
    backlog.add_chunk(Chunk(("topic", 0), "id", 1, 1, is_gone=True))
    position = backlog.position()
    assert (position.offsets, position.span.after) == ({0: 9}, (NOW - LATE_ARRIVAL, ""))
    assert position.span.until > NOW + HOUR
