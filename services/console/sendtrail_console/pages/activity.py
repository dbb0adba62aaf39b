from sendtrail.domain.access.activity import list_activity
from sendtrail_console.context import Page, RequestContext, Routes, one_page

routes = Routes()


@routes.view("/activity")
def activity(context: RequestContext) -> Page:
    rows, last = one_page(
        lambda most: list_activity(context.db, most, before=context.number("before"))
    )
    return Page(
        "activity.html", {"entries": rows, "older": last and context.link(before=last["id"])}
    )
