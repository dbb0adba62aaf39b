from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

from sendtrail.domain.jobs.store import Job
from sendtrail.operations import gaps, jobs
from sendtrail.operations.recovery import recover_gaps
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.paging import pager

routes = Routes()

_FILTERS = ("tenant", "kind", "diagnosis", "since", "until")
_RECOVERY_SHOWN_FOR = timedelta(hours=1)


@routes.view("/gaps")
def listing(context: RequestContext) -> Page:
    chosen = gaps.GapFilter.parse(_filter(context))
    # Counted first, so that "all" is never more than was there to be seen.
    count = gaps.count_gaps(context, chosen)
    page = gaps.list_gaps(
        context, gaps.ListGaps.parse(dict(chosen) | {"after": context.text("after")})
    )
    latest = gaps.ListDismissals.parse({"tenant": chosen.tenant, "limit": 10})
    values = {
        "gaps": page.data,
        "count": count,
        "pager": pager(context, len(page.data), page.next, lambda: count.gaps),
        # With the times that were counted by: an age such as 2h would move on.
        "chosen": {
            **chosen.model_dump(include={"tenant", "kind", "diagnosis"}),
            **filters.as_counted(context, chosen.since, chosen.until),
            "email_id": context.text("email_id"),
        },
        "dismissals": gaps.list_gap_dismissals(context, latest).data,
        "recoveries": [] if context.in_portal else _recoveries(context),
        "tenants": filters.tenant_names(context),
    }
    return Page("gaps.html", values)


@routes.view("/gaps/recover", "POST")
def recover(context: RequestContext) -> Redirect:
    recover_gaps(context, gaps.GapFilter.parse(_filter(context)))
    return _back(context)


@routes.view("/gaps/dismiss", "POST")
def dismiss(context: RequestContext) -> Redirect:
    counted = {name: context.text(name) for name in ("counted", "counted_at")}
    counted["opened_before"] = context.text("counted_opened_before")
    done = gaps.dismiss_gaps(context, gaps.DismissGaps.parse(_filter(context) | counted))
    return _back(context, undo=done.dismissed_at)


@routes.view("/gaps/restore", "POST")
def restore(context: RequestContext) -> Redirect:
    asked = {name: context.text(name) for name in ("tenant", "dismissed_at")}
    email_ids = filters.words(context, "email_id") or None
    gaps.restore_gaps(context, gaps.RestoreGaps.parse({**asked, "email_ids": email_ids}))
    return _back(context)


def _filter(context: RequestContext) -> dict[str, object]:
    email_id = context.text("email_id")
    return {
        "tenant": filters.tenant(context),
        **{name: filters.choice(context, name) for name in ("kind", "diagnosis")},
        **filters.period(context),
        "email_ids": email_id and [email_id],
        "recipient": context.fields.get("recipient"),
    }


def _recoveries(context: RequestContext) -> list[Job]:
    request = jobs.ListJobs.parse({"kind": "reconciliation", "limit": 3})
    shown_since = datetime.now(UTC) - _RECOVERY_SHOWN_FOR
    recent = jobs.list_jobs(context, request).data
    return [job for job in recent if job.ended_at is None or job.ended_at > shown_since]


def _back(context: RequestContext, **more: object) -> Redirect:
    """Return to the filters of the page that the form was on."""
    query = parse_qsl(context.forms.page.partition("?")[2])
    return context.after_change(url("/gaps", **{n: v for n, v in query if n in _FILTERS}, **more))
