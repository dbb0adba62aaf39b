from contextlib import closing

from sendtrail.domain.suppressions.store import list_suppressions
from sendtrail.domain.suppressions.suppressing import change_suppressions, typed_addresses
from sendtrail_console.context import Done, Page, RequestContext, Routes, one_page, url

routes = Routes()

_REASONS = ("bounce", "complaint", "manual")


@routes.view("/suppressions")
def suppressions(context: RequestContext) -> Page:
    filters = {"address": context.text("address"), "reason": context.choice("reason", _REASONS)}
    rows, last = one_page(
        lambda n: list_suppressions(context.db, n, after=context.text("after"), **filters)
    )
    later = last and context.link(after=last["address"])
    return Page("suppressions.html", {"suppressions": rows, "later": later, "reasons": _REASONS})


@routes.change("/suppressions/add", "Suppress an address")
def add(context: RequestContext) -> Done:
    return _change(context, suppress=True)


@routes.change("/suppressions/remove", "Lift a suppression")
def remove(context: RequestContext) -> Done:
    return _change(context, suppress=False)


def _change(context: RequestContext, *, suppress: bool) -> Done:
    address = context.required("address")
    with closing(typed_addresses([address], suppress=suppress)) as addresses:
        changed = change_suppressions(context.db, context.settings, addresses, suppress=suppress)
    what = f"{address} is {'suppressed' if suppress else 'no longer suppressed'}"
    where = (
        f"here, but that could not be written to Resend. {e}"
        if (e := changed.resend_error)
        else "here and at Resend."
    )
    return Done(f"{what} {where}", url("/address", address=address))
