from contextlib import closing

from sendtrail.domain.suppressions.store import list_suppressions
from sendtrail.domain.suppressions.suppressing import change_suppressions, typed_addresses
from sendtrail_console.context import Done
from sendtrail_console.context import Page
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit
from sendtrail_console.context import one_page
from sendtrail_console.context import url

routes = Routes()

_REASONS = ("bounce", "complaint", "manual")


@routes.view("/suppressions")
def suppressions(visit: Visit) -> Page:
    filters = {"address": visit.text("address"), "reason": visit.choice("reason", _REASONS)}
    rows, last = one_page(
        lambda n: list_suppressions(visit.db, n, after=visit.text("after"), **filters)
    )
    later = last and visit.link(after=last["address"])
    return Page("suppressions.html", {"suppressions": rows, "later": later, "reasons": _REASONS})


@routes.change("/suppressions/add", "Suppress an address")
def add(visit: Visit) -> Done:
    return _change(visit, suppress=True)


@routes.change("/suppressions/remove", "Lift a suppression")
def remove(visit: Visit) -> Done:
    return _change(visit, suppress=False)


def _change(visit: Visit, *, suppress: bool) -> Done:
    address = visit.required("address")
    with closing(typed_addresses([address], suppress=suppress)) as addresses:
        changed = change_suppressions(visit.db, visit.settings, addresses, suppress=suppress)
    what = f"{address} is {'suppressed' if suppress else 'no longer suppressed'}"
    where = (
        f"here, but that could not be written to Resend. {e}"
        if (e := changed.resend_error)
        else "here and at Resend."
    )
    return Done(f"{what} {where}", url("/address", address=address))
