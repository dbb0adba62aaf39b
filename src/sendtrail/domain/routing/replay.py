"""Sending archived events through the router again."""

import time
from collections.abc import Callable
from dataclasses import replace

from sendtrail.domain.routing import replay_store, routes
from sendtrail.domain.routing.replay_store import Archived, Replay, Selection
from sendtrail.domain.tenants import store as tenants
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import Headers, Replayed, replay_headers
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings

_PAGE_EVENTS = 5000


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
        if selection.is_redrive:
            raise SendtrailError(
                "--unrouted and --dead are for tenants, and do not go with --route."
            )


def run_replay(
    db: Database,
    settings: Settings,
    replay: Replay,
    *,
    rate: float | None,
    on_sent: Callable[[int], None],
) -> None:
    """Send page after page, noting each once Kafka has it. The router drops a page sent twice."""
    # One partition, however many the topic has, keeps them in order.
    publisher = Publisher(settings, Topics(settings).replay, partition=0)
    replay_store.save(db, replay)
    # Under a rate limit a page is a tenth of a second's worth, so that there are no bursts.
    most = min(max(1, int(rate / 10)), _PAGE_EVENTS) if rate else _PAGE_EVENTS
    due = time.monotonic()
    while page := replay_store.next_page(db, replay, most):
        time.sleep(max(0, due - time.monotonic()))
        due = time.monotonic() + (len(page) / rate if rate else 0)
        publisher.send(_record(replay, event) for event in page)
        replay.last_received_at, replay.last_event_id = page[-1].received_at, page[-1].event_id
        replay.sent += len(page)
        replay_store.save(db, replay)
        on_sent(len(page))
    replay_store.save(db, replay, finished=True)


def _record(replay: Replay, event: Archived) -> tuple[str, bytes, Headers]:
    chosen = replay.selection
    replayed = Replayed(replay.id, event.tenant, chosen.is_redrive, chosen.route, chosen.tenant)
    return event.event_id, event.body, replay_headers(event.received_at, event.source, replayed)
