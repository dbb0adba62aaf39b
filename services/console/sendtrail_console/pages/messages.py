from typing import get_args

from sendtrail.domain.access.keys import KeyMode
from sendtrail.domain.sending import holds, log
from sendtrail.domain.sending.backlog import read_backlog
from sendtrail.domain.sending.states import State
from sendtrail.errors import SendtrailError
from sendtrail_console.context import Done
from sendtrail_console.context import Page
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit
from sendtrail_console.context import one_page
from sendtrail_console.context import url

routes = Routes()


@routes.view("/messages")
def messages(visit: Visit) -> Page:
    chosen = log.Filter(
        state=visit.choice("state", get_args(State)),
        mode=visit.choice("mode", get_args(KeyMode)),
        tenant=visit.text("tenant"),
        journey=visit.text("journey"),
        to=visit.text("to"),
        before=visit.text("before"),
    )
    rows, last = one_page(lambda most: log.list_messages(visit.db, most, chosen))
    values = {"messages": rows, "older": last and visit.link(before=last["id"])}
    return Page(
        "messages.html", values | {"states": get_args(State), "backlog": read_backlog(visit.db)}
    )


@routes.change("/messages/cancel", "Cancel a message")
def cancel(visit: Visit) -> Done:
    if not log.cancel(visit.db, log.Filter([message_id := visit.required("id")])):
        raise SendtrailError("The message is no longer queued or held.")
    return Done(f"Canceled {message_id}.", url("/email", message=message_id))


@routes.change("/messages/resolve", "Resolve a message")
def resolve(visit: Visit) -> Done:
    message_id, resolution = visit.required("id"), visit.choice("as", get_args(log.Resolution))
    chosen = log.Filter([message_id])
    if not (resolution and log.resolve(visit.db, chosen, resolution)):
        refusal = log.why_not_resent(visit.db, chosen) if resolution else None
        raise SendtrailError(refusal or "The message is no longer unknown.")
    return Done(f"Resolved {message_id} as {resolution}.", url("/email", message=message_id))


@routes.change("/messages/pause", "Pause dispatch")
def pause(visit: Visit) -> Done:
    holds.pause(visit.db, *(scope := _scope(visit)))
    return Done(f"Paused {' '.join(scope).strip()}.", "/messages")


@routes.change("/messages/resume", "Resume dispatch")
def resume(visit: Visit) -> Done:
    holds.resume(visit.db, *(scope := _scope(visit)))
    return Done(f"Resumed {' '.join(scope).strip()}.", "/messages")


def _scope(visit: Visit) -> tuple[holds.Scope, str]:
    scope: holds.Scope = visit.choice("scope", get_args(holds.Scope)) or "all"
    return scope, "" if scope == "all" else visit.required("name")
