"""Sending archived events through the router again."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

import msgspec

from sendtrail.domain.jobs.runner import Steps
from sendtrail.domain.jobs.store import Lease, Progress
from sendtrail.domain.routing import replay_store
from sendtrail.domain.routing.replay_store import Archived, Replay
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import await_watermark, read_progress
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import Headers, Replayed, replay_headers
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings

NO_ROUTE = ""  # as a replayed record's route: it goes to its tenant, and is copied to no route
PAGE_EVENTS = 5000
# All replays share one partition. A large one waits while the router has this many records to
# read, so that another's first page never queues behind many more.
MOST_QUEUED = 20_000
_ROUTER_PATIENCE = 60.0
_ARCHIVER_PATIENCE = timedelta(seconds=15)
_NAP_SECONDS = 0.1


class ReplayTopic:
    def __init__(self, settings: Settings) -> None:
        self._name, self._cluster = Topics(settings).replay, Cluster(settings)
        # One partition, however many the topic has, keeps the events in order.
        self._publisher = Publisher(settings, self._name, partition=0)

    def send(self, replay: Replay, page: Iterable[Archived]) -> None:
        """Return once Kafka has them. The router drops what one replay sends twice."""
        self._publisher.send(_record(replay, event) for event in page)

    def queued(self, db: Database) -> int:
        topic = self._cluster.state_of(self._name)
        return read_progress(db, "router-replay", topic.id).lags(topic)[0]


class Throttle(msgspec.Struct):
    """When a job may send its next page. It is the job's checkpoint, and so holds across turns."""

    due: float = 0
    blocked_since: float | None = None

    @classmethod
    def of(cls, held: Lease) -> Throttle:
        return msgspec.convert(held.checkpoint or {}, cls)

    def admits(self, db: Database, topic: ReplayTopic, sent: int) -> bool:
        """Wait a moment at most, and return whether the page may go now."""
        time.sleep(min(max(0, self.due - time.time()), _NAP_SECONDS))
        if time.time() < self.due:
            return False
        if sent < PAGE_EVENTS or (queued := topic.queued(db)) < MOST_QUEUED:
            self.blocked_since = None
            return True
        self.blocked_since = self.blocked_since or time.time()
        if time.time() - self.blocked_since > _ROUTER_PATIENCE:
            raise SendtrailError(
                f"{queued:,} replayed events are waiting for the router. Check that it is running."
            )
        self.due = time.time() + _NAP_SECONDS
        return False


def is_archived(db: Database, settings: Settings, moment: datetime, seconds: float) -> bool:
    """Give the archiver time. Return whether it has all that was routed before the moment."""
    raw = Cluster(settings).state_of(Topics(settings).raw)
    is_idle = not any(read_progress(db, "archiver", raw.id).lags(raw).values())
    return is_idle or await_watermark(db, "archiver", moment, seconds)


def run_replay(db: Database, settings: Settings, held: Lease) -> Steps:
    """Send page after page. The place is kept with the replay, so it outlives a canceled job."""
    topic, throttle, total = ReplayTopic(settings), Throttle.of(held), held.job.total or 0
    replay_id, sent = held.arguments["replay_id"], held.job.done
    while found := replay_store.unfinished(db, replay_id=replay_id):
        [replay] = found
        sent, rate = replay.sent, replay.rate
        must_wait = replay.selection.rebuild and not sent
        if must_wait and not is_archived(db, settings, replay.started_at, 0.5):
            if database_time(db) > held.job.created_at + _ARCHIVER_PATIENCE:
                raise SendtrailError("The archiver is stopped or behind, and the rebuild needs it.")
        elif throttle.admits(db, topic, sent):
            # Under a rate limit a page is a tenth of a second's worth, so that there are no bursts.
            most = min(max(1, int(rate / 10)), PAGE_EVENTS) if rate else PAGE_EVENTS
            if page := replay_store.next_page(db, replay, most):
                throttle.due = time.time() + (len(page) / rate if rate else 0)
                topic.send(replay, page)
                replay_store.advance(db, replay, page)
                sent += len(page)
            else:
                replay_store.finish(db, replay)
        yield Progress(sent, max(total, sent), throttle, {"replay_id": replay_id})
    yield Progress(sent, sent)


def send_all(
    db: Database, topic: ReplayTopic, replay: Replay, on_sent: Callable[[int], None]
) -> None:
    """Send a replay that is not stored, without waiting for the router."""
    while page := replay_store.next_page(db, replay, PAGE_EVENTS):
        topic.send(replay, page)
        replay.last_received_at, replay.last_event_id = page[-1].received_at, page[-1].event_id
        on_sent(len(page))


def _record(replay: Replay, event: Archived) -> tuple[str, bytes, Headers]:
    chosen = replay.selection
    route = NO_ROUTE if chosen.skip_routes else chosen.route
    replayed = Replayed(replay.id, event.tenant, chosen.is_redrive, route, chosen.tenant)
    return event.event_id, event.body, replay_headers(event.received_at, event.source, replayed)
