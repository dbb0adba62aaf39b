from typing import get_args

from sendtrail.domain.access.keys import KeyMode
from sendtrail.domain.sending import holds, log
from sendtrail.domain.sending.backlog import read_backlog
from sendtrail.domain.sending.states import State
from sendtrail.errors import SendtrailError
from sendtrail_console.context import Done, Page, RequestContext, Routes, one_page, url

routes = Routes()


@routes.view("/messages")
def messages(context: RequestContext) -> Page:
    chosen = log.Filter(
        state=context.choice("state", get_args(State)),
        mode=context.choice("mode", get_args(KeyMode)),
        tenant=context.text("tenant"),
        journey=context.text("journey"),
        to=context.text("to"),
        before=context.text("before"),
    )
    rows, last = one_page(lambda most: log.list_messages(context.db, most, chosen))
    values = {"messages": rows, "older": last and context.link(before=last["id"])}
    return Page(
        "messages.html", values | {"states": get_args(State), "backlog": read_backlog(context.db)}
    )


@routes.change("/messages/cancel", "Cancel a message")
def cancel(context: RequestContext) -> Done:
    if not log.cancel(context.db, log.Filter([message_id := context.required("id")])):
        raise SendtrailError("The message is no longer queued or held.")
    return Done(f"Canceled {message_id}.", url("/email", message=message_id))


@routes.change("/messages/resolve", "Resolve a message")
def resolve(context: RequestContext) -> Done:
    message_id, resolution = context.required("id"), context.choice("as", get_args(log.Resolution))
    chosen = log.Filter([message_id])
    if not (resolution and log.resolve(context.db, chosen, resolution)):
        refusal = log.why_not_resent(context.db, chosen) if resolution else None
        raise SendtrailError(refusal or "The message is no longer unknown.")
    return Done(f"Resolved {message_id} as {resolution}.", url("/email", message=message_id))


@routes.change("/messages/pause", "Pause dispatch")
def pause(context: RequestContext) -> Done:
    holds.pause(context.db, *(scope := _scope(context)))
    return Done(f"Paused {' '.join(scope).strip()}.", "/messages")


@routes.change("/messages/resume", "Resume dispatch")
def resume(context: RequestContext) -> Done:
    holds.resume(context.db, *(scope := _scope(context)))
    return Done(f"Resumed {' '.join(scope).strip()}.", "/messages")


def _scope(context: RequestContext) -> tuple[holds.Scope, str]:
    scope: holds.Scope = context.choice("scope", get_args(holds.Scope)) or "all"
    return scope, "" if scope == "all" else context.required("name")
