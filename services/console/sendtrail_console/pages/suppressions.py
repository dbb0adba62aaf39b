from typing import get_args

from sendtrail.operations import suppressions
from sendtrail.operations.suppressions import ListSuppressions, Reason, SuppressedAddress
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url

routes = Routes()


@routes.view("/suppressions")
def listing(context: RequestContext) -> Page:
    filters = {name: context.text(name) for name in ("address", "reason", "after")}
    page = suppressions.list_suppressions(context, ListSuppressions.parse(filters))
    values = {"suppressions": page.data, "later": page.next and context.link(after=page.next)}
    return Page("suppressions.html", values | {"reasons": get_args(Reason)})


@routes.view("/suppressions/add", "POST")
def add(context: RequestContext) -> Redirect:
    request = SuppressedAddress.parse({"address": context.text("address")})
    suppressions.add_suppression(context, request)
    return context.after_change(url("/address", address=request.address))


@routes.view("/suppressions/remove", "POST")
def remove(context: RequestContext) -> Redirect:
    request = SuppressedAddress.parse({"address": context.text("address")})
    suppressions.remove_suppression(context, request)
    return context.after_change(url("/address", address=request.address))
