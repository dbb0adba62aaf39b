"""Events that reached no tenant, and their cures."""

from datetime import UTC, datetime

from sendtrail.operations import jobs, merging, replays, tenants, unrouted
from sendtrail.operations.paging import Total
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes
from sendtrail_console.paging import pager
from sendtrail_console.progress import is_under_way

routes = Routes()

_REASONS = {
    "no_tenant": "No one tenant was found",
    "tenant_cap": "Over the cap on tenants",
    "tenant_removed": "Its tenant was removed",
    "topic_refused": "Its topic refused it",
    "not_utf8": "The body is not UTF-8",
    "not_json": "The body is not JSON",
    "not_an_object": "The body is no JSON object",
    "no_type": "The body has no type",
    "too_deep": "The body is nested too deeply",
}
_MOST_COUNTED, _MOST_CASES = 10_000, 10


@routes.view("/unrouted")
def listing(context: RequestContext) -> Page:
    chosen = _filter(context)
    page = unrouted.list_unrouted(
        context, unrouted.ListUnrouted.parse(chosen | {"after": context.text("after")})
    )

    def count(limit: int | None) -> unrouted.UnroutedCount:
        request = unrouted.CountUnrouted.parse(chosen | {"limit": limit})
        return unrouted.count_unrouted(context, request)

    def total() -> Total:
        events = count(_MOST_COUNTED).events
        return Total(events, more=events == _MOST_COUNTED)

    recent = jobs.list_jobs(context, jobs.ListJobs.parse({"limit": 10})).data
    values = {
        "events": page.data,
        "cases": list({_case_of(event): event for event in page.data}.values())[:_MOST_CASES],
        "pager": pager(context, len(page.data), page.next, total),
        # Counting millions takes seconds, so it waits to be asked for.
        "count": count(None) if context.text("dismiss") else None,
        "work": [j for j in recent if j.kind in ("dismiss", "merge", "replay") and is_under_way(j)],
        "chosen": chosen,
        "now": datetime.now(UTC),
        "reasons": _REASONS,
        "tenants": filters.tenant_names(context),
        "types": filters.EVENT_TYPES,
    }
    return Page("unrouted.html", values)


@routes.view("/unrouted/dismiss", "POST")
def dismiss(context: RequestContext) -> Redirect:
    asked = _filter(context) | {name: context.text(name) for name in ("event_id", "counted_at")}
    unrouted.dismiss_unrouted(context, unrouted.DismissUnrouted.parse(asked))
    return context.after_change("/unrouted")


@routes.view("/unrouted/give-domain", "POST")
def give_domain(context: RequestContext) -> Redirect:
    name = filters.named_tenant(context, "name")
    domain = {"domains": [context.text("domain")], "move_domain": context.text("move_domain")}
    tenants.add_domains(context, tenants.AddDomains.parse({"name": name, **domain}))
    given = context.after_change("/unrouted")
    replays.start_replay(context, replays.StartReplay.parse({"tenant": name, "unrouted": True}))
    return given


@routes.view("/unrouted/merge", "POST")
def merge(context: RequestContext) -> Redirect:
    # The name is a tag's, in which a space at the end may be the very slip.
    names = {"name": context.fields.get("name"), "into": filters.named_tenant(context, "into")}
    merging.merge_tenant(context, merging.MergeTenant.parse(names))
    return context.after_change("/unrouted")


def _filter(context: RequestContext) -> dict[str, object]:
    return {
        "dead": context.text("dead"),
        "reason": filters.choice(context, "reason"),
        "tenant": filters.tenant(context),
        "type": context.text("type"),
    }


def _case_of(event: unrouted.ExplainedEvent) -> tuple[object, ...]:
    """Events that agree in this have one cure."""
    by_domain = event.obstacle in ("unowned_domain", "shared_domain")
    return event.obstacle, *(event.domains if by_domain else event.tenants)
