from sendtrail.operations.activity import ListActivity, list_activity
from sendtrail_console.context import Page, RequestContext, Routes

routes = Routes()


@routes.view("/activity")
def activity(context: RequestContext) -> Page:
    page = list_activity(context, ListActivity.parse({"after": context.text("after")}))
    older = page.next and context.link(after=page.next)
    return Page("activity.html", {"entries": page.data, "older": older})
