from typing import get_args

from sendtrail.domain.sending.states import State
from sendtrail.operations import dispatch, messages
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url

routes = Routes()


@routes.view("/messages")
def listing(context: RequestContext) -> Page:
    filters = {n: context.text(n) for n in ("state", "mode", "tenant", "journey", "to", "after")}
    page = messages.list_messages(context, messages.ListMessages.parse(filters))
    backlog = dispatch.get_backlog(context, dispatch.GetBacklog())
    values = {"messages": page.data, "older": page.next and context.link(after=page.next)}
    return Page("messages.html", values | {"states": get_args(State), "backlog": backlog})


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


@routes.view("/messages/pause", "POST")
def pause(context: RequestContext) -> Redirect:
    dispatch.pause_dispatch(context, _target(context))
    return context.after_change("/messages")


@routes.view("/messages/resume", "POST")
def resume(context: RequestContext) -> Redirect:
    dispatch.resume_dispatch(context, _target(context))
    return context.after_change("/messages")


def _target(context: RequestContext) -> dispatch.PauseTarget:
    scope = context.text("scope") or "all"
    named = {"tenant": context.text("of_tenant"), scope: context.text("name") or ""}
    return dispatch.PauseTarget.parse({} if scope == "all" else named)
