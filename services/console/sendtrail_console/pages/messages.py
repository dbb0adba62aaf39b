from typing import get_args

from sendtrail.domain.sending import holds
from sendtrail.domain.sending.backlog import read_backlog
from sendtrail.domain.sending.states import State
from sendtrail.operations import messages
from sendtrail_console.context import Done, Page, Redirect, RequestContext, Routes, url

routes = Routes()


@routes.view("/messages")
def listing(context: RequestContext) -> Page:
    filters = {n: context.text(n) for n in ("state", "mode", "tenant", "journey", "to", "after")}
    page = messages.list_messages(context, messages.ListMessages.parse(filters))
    values = {"messages": page.data, "older": page.next and context.link(after=page.next)}
    return Page(
        "messages.html", values | {"states": get_args(State), "backlog": read_backlog(context.db)}
    )


@routes.view("/messages/cancel", "POST")
def cancel(context: RequestContext) -> Redirect:
    request = messages.MessageId.parse({"id": context.text("id")})
    messages.cancel_message(context, request)
    return context.after_change(url("/email", message=request.id))


@routes.view("/messages/resolve", "POST")
def resolve(context: RequestContext) -> Redirect:
    fields = {"id": context.text("id"), "resolution": context.text("as")}
    messages.resolve_message(context, request := messages.ResolveMessage.parse(fields))
    return context.after_change(url("/email", message=request.id))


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
