from sendtrail.operations import jobs, replays
from sendtrail.operations.paging import PageRequest, all_rows
from sendtrail.operations.routes import list_routes
from sendtrail_console.context import Page, Redirect, RequestContext, Routes

routes = Routes()

_WHAT = ("archived", "unrouted", "dead")


@routes.view("/replay")
def replay(context: RequestContext) -> Page:
    asked = replays.ChooseReplay.parse(_filters(context))
    page = PageRequest.parse({"after": context.text("after")})
    values = {
        "asked": asked,
        "count": replays.count_replay(context, asked) if context.text("what") else None,
        "unfinished": replays.list_replays(context, page),
        "filters": lambda replay: {n: v for n, v in vars(replay.filters).items() if v},
        "routes": [route.name for route in all_rows(list_routes, context, PageRequest.parse({}))],
        "whats": _WHAT,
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
        **{name: context.text(name) for name in ("tenant", "since", "until", "route")},
        "types": (context.text("type") or "").replace(",", " ").split(),
        "email_ids": (context.text("email_id") or "").replace(",", " ").split(),
        "unrouted": what == "unrouted",
        "dead": what == "dead",
    }
