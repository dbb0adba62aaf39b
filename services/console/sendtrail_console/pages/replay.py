from sendtrail.operations import jobs, replays
from sendtrail.operations.paging import PageRequest, all_rows
from sendtrail.operations.routes import list_routes
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes
from sendtrail_console.paging import pager

routes = Routes()

_WHAT = ("archived", "unrouted", "dead")
_AS_TYPED = ("what", "tenant", "type", "email_id", "route")


@routes.view("/replay")
def replay(context: RequestContext) -> Page:
    asked = replays.ChooseReplay.parse(_filters(context))
    count = replays.count_replay(context, asked) if context.text("what") else None
    listed = replays.ListReplays.parse({"after": context.text("after"), "all": True, "limit": 20})
    page = replays.list_replays(context, listed)
    values = {
        "count": count,
        "counted": {
            **{name: context.text(name) for name in _AS_TYPED},
            **filters.as_counted(context, asked.since, asked.until),
            "counted_at": count and count.counted_at.isoformat(),
        },
        "replays": page.data,
        "pager": pager(context, len(page.data), page.next),
        "routes": [route.name for route in all_rows(list_routes, context, PageRequest.parse({}))],
        "whats": _WHAT,
        "tenants": filters.tenant_names(context),
        "types": filters.EVENT_TYPES,
    }
    return Page("replay.html", values)


@routes.view("/replay/start", "POST")
def start(context: RequestContext) -> Redirect:
    asked = _filters(context) | {"counted_at": context.required("counted_at")}
    replays.start_replay(context, replays.StartReplay.parse(asked))
    return context.after_change("/replay")


@routes.view("/replay/resume", "POST")
def resume(context: RequestContext) -> Redirect:
    replays.start_replay(context, replays.StartReplay.parse({"resume": context.required("id")}))
    return context.after_change("/replay")


@routes.view("/replay/cancel", "POST")
def cancel(context: RequestContext) -> Redirect:
    jobs.cancel_job(context, jobs.JobId.parse({"id": context.text("id")}))
    return context.after_change("/replay")


def _filters(context: RequestContext) -> dict[str, object]:
    what = context.choice("what", _WHAT)
    return {
        "tenant": filters.tenant(context),
        **filters.period(context),
        "route": context.text("route"),
        "types": filters.words(context, "type"),
        "email_ids": filters.words(context, "email_id"),
        "unrouted": what == "unrouted",
        "dead": what == "dead",
    }
