"""Events that reached no tenant."""

from sendtrail.operations import unrouted
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url

routes = Routes()


@routes.view("/unrouted")
def listing(context: RequestContext) -> Page:
    dead, after = bool(context.text("dead")), context.text("after")
    page = unrouted.list_unrouted(
        context, unrouted.ListUnrouted.parse({"dead": dead, "after": after})
    )
    count = None
    if context.text("dismiss"):  # Counting millions takes seconds, so it waits to be asked for.
        count = unrouted.count_unrouted(context, unrouted.ChooseUnrouted.parse({"dead": dead}))
    older = page.next and context.link(after=page.next, dismiss=None)
    values = {"events": page.data, "dead": dead, "older": older, "count": count}
    return Page("unrouted.html", values)


@routes.view("/unrouted/dismiss", "POST")
def dismiss(context: RequestContext) -> Redirect:
    asked = {name: context.text(name) for name in ("reason", "counted_at")}
    request = unrouted.DismissUnrouted.parse(asked | {"dead": bool(context.text("dead"))})
    unrouted.dismiss_unrouted(context, request)
    return context.after_change(url("/unrouted", dead=context.text("dead")))
