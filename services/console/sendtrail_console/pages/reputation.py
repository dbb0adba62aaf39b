from sendtrail.operations import caps, dispatch, reputation
from sendtrail.operations.paging import all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.paging import pager

routes = Routes()


@routes.view("/reputation")
def ranking(context: RequestContext) -> Page:
    request = reputation.ListReputation.parse({"after": context.text("after")})
    page = reputation.list_reputation(context, request)
    everyone = all_rows(reputation.list_reputation, context, reputation.ListReputation.parse({}))
    place = pager(context, len(page.data), page.next, lambda: sum(1 for _ in everyone))
    return Page("reputation.html", {"ranking": page.data, "place": place} | _restraints(context))


@routes.view("/reputation/tenant")
def breakdown(context: RequestContext) -> Page:
    tenant = context.required("tenant")
    request = reputation.GetReputation.parse({"tenant": tenant, "window": context.text("window")})
    values = {"tenant": tenant, "found": reputation.get_reputation(context, request)}
    return Page("reputation_tenant.html", values | _restraints(context))


@routes.view("/reputation/pause", "POST")
def pause(context: RequestContext) -> Redirect:
    dispatch.pause_dispatch(context, _target(context))
    return _back(context)


@routes.view("/reputation/resume", "POST")
def resume(context: RequestContext) -> Redirect:
    dispatch.resume_dispatch(context, _target(context))
    return _back(context)


@routes.view("/reputation/cap", "POST")
def set_cap(context: RequestContext) -> Redirect:
    fields = {name: context.text(name) for name in ("tenant", "emails_per_hour")}
    caps.set_cap(context, caps.SetCap.parse(fields))
    return _back(context)


@routes.view("/reputation/uncap", "POST")
def remove_cap(context: RequestContext) -> Redirect:
    caps.remove_cap(context, caps.RemoveCap.parse({"tenant": context.text("tenant")}))
    return _back(context)


def _restraints(context: RequestContext) -> dict[str, object]:
    pauses = all_rows(dispatch.list_pauses, context, dispatch.ListPauses.parse({}))
    capped = all_rows(caps.list_caps, context, caps.ListCaps.parse({}))
    return {"pauses": list(pauses), "caps": {cap.tenant: cap for cap in capped}}


def _target(context: RequestContext) -> dispatch.PauseTarget:
    """The tenant is required, so that no form here can pause everyone's mail."""
    narrowed = {name: context.text(name) for name in ("journey", "tag")}
    return dispatch.PauseTarget.parse({"tenant": context.required("tenant"), **narrowed})


def _back(context: RequestContext) -> Redirect:
    return context.after_change(url("/reputation/tenant", tenant=context.required("tenant")))
