from typing import get_args

from sendtrail.domain.gaps.store import Diagnosis, Kind
from sendtrail.operations.gaps import (
    DismissGaps,
    GapFilter,
    ListGaps,
    count_gaps,
    dismiss_gaps,
    list_gaps,
)
from sendtrail.operations.recovery import recover_gaps
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url

routes = Routes()

_FILTERS = ("tenant", "kind", "diagnosis")


@routes.view("/gaps")
def gaps(context: RequestContext) -> Page:
    chosen = _filter(context)
    page = list_gaps(context, ListGaps.parse(chosen | {"after": context.text("after")}))
    values = {
        "gaps": page.data,
        "count": count_gaps(context, GapFilter.parse(chosen)),
        "later": page.next and context.link(after=page.next),
        "filters": {name: context.text(name) or "" for name in _FILTERS},
        "kinds": get_args(Kind),
        "diagnoses": get_args(Diagnosis),
    }
    return Page("gaps.html", values)


@routes.view("/gaps/recover", "POST")
def recover(context: RequestContext) -> Redirect:
    recover_gaps(context, GapFilter.parse(_filter(context)))
    return _back(context)


@routes.view("/gaps/dismiss", "POST")
def dismiss(context: RequestContext) -> Redirect:
    counted = {name: context.text(name) for name in ("opened_before", "counted")}
    dismiss_gaps(context, DismissGaps.parse(_filter(context) | counted))
    return _back(context)


def _filter(context: RequestContext) -> dict[str, object]:
    email_id = context.text("email_id")
    one = {"email_ids": email_id and [email_id], "recipient": context.fields.get("recipient")}
    return {**one, **{name: context.text(name) for name in _FILTERS}}


def _back(context: RequestContext) -> Redirect:
    return context.after_change(url("/gaps", **{name: context.text(name) for name in _FILTERS}))
