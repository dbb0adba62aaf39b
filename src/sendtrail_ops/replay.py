"""Sending archived events through the router again."""

import time
from collections.abc import Callable
from dataclasses import replace

from confluent_kafka import KafkaError, KafkaException

from sendtrail import routes, tenants
from sendtrail.cluster import Cluster
from sendtrail.consuming.positions import read_watermark
from sendtrail.database import Database
from sendtrail.errors import SendtrailError
from sendtrail.kafka import make_producer
from sendtrail.raw import Replayed, replay_headers
from sendtrail.settings import Settings
from sendtrail.topics import Topics
from sendtrail_ops import replay_store
from sendtrail_ops.replay_store import Archived, Replay, Selection

_PAGE_EVENTS = 5000
_DELIVERY_SECONDS = 30
_ARCHIVER_SECONDS = 3.0


def plan_replay(
    db: Database, selection: Selection, *, resume: str | None = None, restart: bool = False
) -> Replay:
    """Return the unfinished replay that has this id or this selection, or else a new one."""
    if resume is not None and selection != Selection():
        raise SendtrailError(
            "--resume goes on with that replay's own filters, and takes no others."
        )
    _check(db, selection)
    new = replay_store.draft(db, selection)
    for replay in replay_store.unfinished(db):
        if replay.id == resume:
            return replay
        if resume is None and not restart and replay.selection == selection:
            return replace(replay, started_at=new.started_at)  # What came since is asked for too.
    if resume is not None:
        raise SendtrailError(f"There is no unfinished replay {resume!r}.")
    return new


def _check(db: Database, selection: Selection) -> None:
    if any("*" in kind for kind in selection.types):
        raise SendtrailError(
            "--type takes whole types, such as email.bounced. Repeat it for several."
        )
    if selection.tenant is not None:
        tenant = tenants.find(db, [selection.tenant]).get(selection.tenant)
        if not tenant or tenant.removed:
            raise SendtrailError(f"There is no tenant {selection.tenant!r}. Add it first.")
    if selection.route is not None:
        route = routes.all_routes(db).get(selection.route)
        if not route or route.removed:
            raise SendtrailError(f"There is no route {selection.route!r}.")
        if selection.is_rescue:
            raise SendtrailError(
                "--unrouted and --dead are for tenants, and do not go with --route."
            )


def archive_has_caught_up(db: Database, replay: Replay) -> bool:
    """Give the archiver a moment to store all that was received before the replay began."""
    deadline = time.monotonic() + _ARCHIVER_SECONDS
    while not ((watermark := read_watermark(db, "archiver")) and watermark >= replay.started_at):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def run_replay(
    db: Database,
    settings: Settings,
    replay: Replay,
    *,
    rate: float | None,
    on_sent: Callable[[int], None],
) -> None:
    """Send page after page, noting each once Kafka has it. The router drops a page sent twice."""
    sender = _Sender(settings, replay)
    replay_store.save(db, replay)
    # Under a rate limit a page is a tenth of a second's worth, so that there are no bursts.
    most = min(max(1, int(rate / 10)), _PAGE_EVENTS) if rate else _PAGE_EVENTS
    due = time.monotonic()
    while page := replay_store.next_page(db, replay, most):
        time.sleep(max(0, due - time.monotonic()))
        due = time.monotonic() + (len(page) / rate if rate else 0)
        sender.send(page)
        replay.last_received_at, replay.last_event_id = page[-1].received_at, page[-1].event_id
        replay.sent += len(page)
        replay_store.save(db, replay)
        on_sent(len(page))
    replay_store.save(db, replay, finished=True)


class _Sender:
    def __init__(self, settings: Settings, replay: Replay) -> None:
        self._replay = replay
        self._topic = Topics(settings).replay
        Cluster(settings).state_of(self._topic)  # fails at once, and clearly, if it is not there
        self._errors: list[KafkaError] = []
        self._producer = make_producer(
            settings,
            defaults={"linger.ms": 1000, "message.timeout.ms": _DELIVERY_SECONDS * 1000},
            required={
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._errors.append(error),
            },
        )

    def send(self, page: list[Archived]) -> None:
        chosen = self._replay.selection
        try:
            for event in page:
                replayed = Replayed(
                    self._replay.id, event.tenant, chosen.is_rescue, chosen.route, chosen.tenant
                )
                headers = replay_headers(event.received_at, replayed)
                # One partition, however many the topic has, keeps them in order.
                self._producer.produce(self._topic, event.body, event.event_id, 0, headers=headers)
            unsent = self._producer.flush(_DELIVERY_SECONDS + 5)
        except KafkaException as failure:
            raise SendtrailError(f"Kafka: {failure.args[0].str()}") from None
        if unsent or self._errors:
            cause = self._errors[0].str() if self._errors else "it did not answer"
            raise SendtrailError(f"Kafka did not take the replayed events: {cause}")
