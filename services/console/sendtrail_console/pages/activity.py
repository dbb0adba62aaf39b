from sendtrail.domain.access.activity import list_activity
from sendtrail_console.context import Page
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit
from sendtrail_console.context import one_page

routes = Routes()


@routes.view("/activity")
def activity(visit: Visit) -> Page:
    rows, last = one_page(lambda most: list_activity(visit.db, most, before=visit.number("before")))
    return Page("activity.html", {"entries": rows, "older": last and visit.link(before=last["id"])})
