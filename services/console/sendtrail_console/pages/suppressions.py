from functools import partial
from typing import get_args

from sendtrail.operations import suppressions
from sendtrail.operations.suppressions import ListSuppressions, Reason, SuppressedAddress
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.paging import pager

routes = Routes()


@routes.view("/suppressions")
def listing(context: RequestContext) -> Page:
    chosen = {"search": context.text("address"), "reason": filters.choice(context, "reason")}
    chosen["tenant"] = filters.tenant(context)
    request = ListSuppressions.parse(chosen | {"after": context.text("after")})
    page = suppressions.list_suppressions(context, request)
    total = partial(suppressions.count_suppressions, context, request)
    values = {
        "suppressions": page.data,
        "pager": pager(context, len(page.data), page.next, total),
        "reasons": get_args(Reason),
        "tenants": filters.tenant_names(context),
    }
    return Page("suppressions.html", values)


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
