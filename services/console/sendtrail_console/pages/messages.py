from typing import get_args

from sendtrail.domain.sending.states import State
from sendtrail.errors import RefusedError
from sendtrail.operations import dispatch, journeys, messages
from sendtrail.operations.paging import LARGEST_PAGE
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.paging import pager

routes = Routes()


@routes.view("/messages")
def listing(context: RequestContext) -> Page:
    chosen = {
        **{name: (context.text(name) or "").lower() or None for name in ("state", "mode")},
        "search": context.text("to"),
        "tenant": filters.tenant(context),
        "journey": context.text("journey"),
        **filters.period(context),
    }
    request = messages.ListMessages.parse(chosen | {"after": context.text("after")})
    page = messages.list_messages(context, request)
    values = {
        "messages": page.data,
        "place": pager(
            context, len(page.data), page.next, lambda: messages.total_messages(context, request)
        ),
        "tenant": request.tenant,
        "states": get_args(State),
        "tenants": filters.tenant_names(context),
        "journeys": [],
        "backlog": None,
    }
    if not context.in_portal:
        known = journeys.ListJourneys.parse({"limit": LARGEST_PAGE})
        values["journeys"] = [row.id for row in journeys.list_journeys(context, known).data]
        values["backlog"] = dispatch.get_backlog(context, dispatch.GetBacklog())
    return Page("messages.html", values)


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
    target = _target(context)
    if target == dispatch.PauseTarget.parse({}) and context.text("scope") != "all":
        message = "Give a tenant, a journey or a tag. Pause all holds everyone's mail."
        raise RefusedError("invalid_request", message, field="tenant")
    dispatch.pause_dispatch(context, target)
    return context.after_change(context.forms.page)


@routes.view("/messages/resume", "POST")
def resume(context: RequestContext) -> Redirect:
    dispatch.resume_dispatch(context, _target(context))
    return context.after_change(context.forms.page)


def _target(context: RequestContext) -> dispatch.PauseTarget:
    return dispatch.PauseTarget.parse({n: context.text(n) for n in ("tenant", "journey", "tag")})
