import threading

import msgspec
import structlog

from sendtrail.domain.routing import replay_store
from sendtrail.domain.routing import routes as named_routes
from sendtrail.domain.routing.replay import plan_replay, run_replay
from sendtrail.domain.routing.replay_store import Replay, Selection
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import connect
from sendtrail.infra.settings import Settings
from sendtrail_console.context import Done, Page, RequestContext, Routes

log = structlog.get_logger()
routes = Routes()

_WHAT = ("archived", "unrouted", "dead")
_running: dict[str, threading.Thread] = {}


@routes.view("/replay")
def replay(context: RequestContext) -> Page:
    counts, until = None, None
    if context.text("what"):
        plan = plan_replay(context.db, _selection(context), restart=True)
        counts = replay_store.count_remaining(context.db, plan)
        # What arrives after the count is no part of what is agreed to.
        until = min(filter(None, [plan.started_at, plan.selection.until]))
    unfinished = [
        (r, msgspec.to_builtins(r.selection), r.id in _running)
        for r in replay_store.unfinished(context.db)
    ]
    names = [
        name for name, route in named_routes.all_routes(context.db).items() if not route.removed
    ]
    values = {"counts": counts, "until": until, "unfinished": unfinished, "routes": names}
    return Page("replay.html", values | {"whats": _WHAT, "since": context.time("since")})


@routes.change("/replay/start", "Replay")
def start(context: RequestContext) -> Done:
    context.required("until")
    # Not a restart, so that a form that is sent twice makes one replay.
    plan = plan_replay(context.db, _selection(context))
    replay_store.save(context.db, plan)
    _run_in_background(context.settings, plan)
    what = ", ".join(
        f"{name} {value}" for name, value in msgspec.to_builtins(plan.selection).items()
    )
    return Done(f"Started {plan.id}: {what}.", "/replay")


@routes.change("/replay/resume", "Resume a replay")
def resume(context: RequestContext) -> Done:
    plan = plan_replay(context.db, Selection(), resume=context.required("id"))
    _run_in_background(context.settings, plan)
    return Done(f"Resumed {plan.id}.", "/replay")


def _selection(context: RequestContext) -> Selection:
    what = context.choice("what", _WHAT)
    return Selection(
        context.text("tenant"),
        context.time("since"),
        context.time("until"),
        (context.text("type") or "").replace(",", " ").split(),
        (context.text("email_id") or "").replace(",", " ").split(),
        unrouted=what == "unrouted",
        dead=what == "dead",
        route=context.text("route"),
    )


def _run_in_background(settings: Settings, plan: Replay) -> None:
    """If it is cut short it stays on the page, to be resumed."""

    def run() -> None:
        try:
            with connect(settings) as db:
                run_replay(db, settings, plan, rate=None, on_sent=lambda _: None)
        except Exception as error:
            log.error(
                "replay_failed", error=str(error), exc_info=not isinstance(error, SendtrailError)
            )
        finally:
            del _running[plan.id]

    thread = threading.Thread(target=run, daemon=True)
    if _running.setdefault(plan.id, thread) is thread:
        thread.start()
