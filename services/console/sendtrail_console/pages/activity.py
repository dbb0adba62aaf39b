from sendtrail.operations.activity import ListActivity, list_activity, total_activity
from sendtrail_console import filters
from sendtrail_console.context import Page, RequestContext, Routes
from sendtrail_console.paging import pager

routes = Routes()


@routes.view("/activity")
def activity(context: RequestContext) -> Page:
    given = {name: context.text(name) for name in ("name", "after")}
    request = ListActivity.parse({**given, **filters.period(context)})
    page = list_activity(context, request)
    place = pager(context, len(page.data), page.next, lambda: total_activity(context, request))
    return Page("activity.html", {"entries": page.data, "place": place})
