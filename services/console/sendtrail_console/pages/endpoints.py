"""The endpoints that get events by push: their settings, their attempts, and sending again."""

from collections.abc import Callable

from sendtrail.operations import endpoint_attempts as attempts
from sendtrail.operations import endpoints
from sendtrail.operations.endpoints import EndpointId, EndpointWithSecret
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, View, url
from sendtrail_console.paging import pager

routes = Routes()

_FAILURES_SHOWN = 10


@routes.view("/endpoints")
def listing(context: RequestContext) -> Page:
    fields = context.texts("route", "state", "after") | {"tenant": filters.tenant(context)}
    page = endpoints.list_endpoints(context, endpoints.ListEndpoints.parse(fields))
    values = {"page": page, "pager": pager(context, len(page.data), page.next)}
    return Page("endpoints.html", values | {"tenants": filters.tenant_names(context)})


@routes.view("/endpoint")
def show(context: RequestContext) -> Page:
    failures = {"after": context.text("failures_after"), "limit": _FAILURES_SHOWN}
    chosen = context.texts("id", "event_id", "failed", "after")
    tried = attempts.list_attempts(context, attempts.ListAttempts.parse(chosen))
    values = {
        "endpoint": endpoints.get_endpoint(context, _named(context)),
        "failures": attempts.list_failures(
            context, attempts.ListFailures.parse(context.texts("id") | failures)
        ),
        "resends": attempts.list_resends(context, _named(context)),
        "attempts": tried.data,
        "pager": pager(context, len(tried.data), tried.next),
    }
    return Page("endpoint.html", values)


@routes.view("/endpoints/add", "POST")
def add(context: RequestContext) -> Page:
    start = {"tenant": filters.tenant(context), "since": filters.period(context)["since"]}
    fields = _settings(context) | context.texts("route") | start
    return _secret_page(endpoints.add_endpoint(context, endpoints.AddEndpoint.parse(fields)))


@routes.view("/endpoint/update", "POST")
def update(context: RequestContext) -> Redirect:
    # An empty field leaves none. Headers may be secret, so the form does not show them.
    fields = _settings(context) | context.texts("id")
    fields["description"] = fields["description"] or ""
    fields["rate_limit"] = fields["rate_limit"] or 0
    if not (context.text("headers") or context.text("drop_headers")):
        del fields["headers"]
    endpoints.update_endpoint(context, endpoints.UpdateEndpoint.parse(fields))
    return _back(context)


@routes.view("/endpoint/secret", "POST")
def secret(context: RequestContext) -> Page:
    return _secret_page(endpoints.reveal_secret(context, _named(context)))


@routes.view("/endpoint/rotate", "POST")
def rotate(context: RequestContext) -> Page:
    request = endpoints.RotateSecret.parse(context.texts("id", "expire_old"))
    return _secret_page(endpoints.rotate_secret(context, request))


@routes.view("/endpoint/delete", "POST")
def delete(context: RequestContext) -> Redirect:
    endpoints.delete_endpoint(context, _named(context))
    return context.after_change("/endpoints")


@routes.view("/endpoint/resend-event", "POST")
def resend_event(context: RequestContext) -> Redirect:
    attempts.resend_event(context, attempts.ResendEvent.parse(context.texts("id", "event_id")))
    return _back(context)


@routes.view("/endpoint/resend-span", "POST")
def resend_span(context: RequestContext) -> Redirect:
    request = attempts.ResendSpan.parse(context.texts("id") | filters.period(context))
    attempts.resend_span(context, request)
    return _back(context)


def _calling(operation: Callable[[RequestContext, EndpointId], object]) -> View:
    def view(context: RequestContext) -> Redirect:
        operation(context, _named(context))
        return _back(context)

    return view


routes.view("/endpoint/enable", "POST")(_calling(endpoints.enable_endpoint))
routes.view("/endpoint/disable", "POST")(_calling(endpoints.disable_endpoint))
routes.view("/endpoint/test", "POST")(_calling(attempts.send_test_event))
routes.view("/endpoint/resend-failed", "POST")(_calling(attempts.resend_failed))


def _settings(context: RequestContext) -> dict[str, object]:
    return context.texts("url", "description", "rate_limit") | {
        "types": filters.words(context, "types"),
        "tags": filters.words(context, "tags"),
        "headers": endpoints.parse_headers(context.fields.get("headers", "").splitlines()),
        "ordered": bool(context.text("ordered")),
    }


def _named(context: RequestContext) -> EndpointId:
    return EndpointId.parse(context.texts("id"))


def _back(context: RequestContext) -> Redirect:
    return context.after_change(url("/endpoint", id=context.text("id")))


def _secret_page(endpoint: EndpointWithSecret) -> Page:
    return Page("endpoint_secret.html", {"endpoint": endpoint})
