"""One tenant's page. In its portal, that is its domains, rates, Kafka settings and lag."""

from sendtrail.domain.tenants.client_files import properties_file
from sendtrail.domain.tenants.handover import without_password
from sendtrail.operations import dispatch, endpoints, keys, portal, rates, tenant_lists, tenants
from sendtrail.operations.paging import all_rows
from sendtrail_console import filters
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url

routes = Routes()

# The reconciler keeps the lag more recent than this, so that a page need not wait for Kafka.
MAX_LAG_AGE = 120
_KEYS_SHOWN = 10


@routes.view("/tenant")
def show(context: RequestContext) -> Page:
    name = context.text("name") or context.tenant
    request = tenant_lists.GetTenant.parse({"name": name, "max_lag_age": MAX_LAG_AGE})
    tenant = tenant_lists.get_tenant(context, request)
    own = {"tenant": tenant.name}
    values: dict[str, object] = {
        "tenant": tenant,
        "days": rates.list_rates(context, rates.ListRates.parse(own | {"since": "6d"})).data,
        "settings": tenant.account
        and properties_file(
            f"The topic is {tenant.topic}, in {tenant.format}. Add your sasl.password.",
            without_password(context.settings, tenant.topic, tenant.account),
        ),
    }
    if not context.in_portal:
        pauses = all_rows(dispatch.list_pauses, context, dispatch.ListPauses.parse({}))
        values |= {
            "endpoints": endpoints.list_endpoints(context, endpoints.ListEndpoints.parse(own)).data,
            "keys": keys.list_keys(context, keys.ListKeys.parse(own | {"limit": _KEYS_SHOWN})),
            "pauses": [
                p for p in pauses if p.scope == "all" or tenant.name in (p.whose, p.by_tenant)
            ],
        }
    return Page("tenant.html", values)


@routes.view("/tenant/add-domains", "POST")
def add_domains(context: RequestContext) -> Redirect:
    request = tenants.AddDomains.parse(context.texts("name") | domain_fields(context))
    tenants.add_domains(context, request)
    return back_to_tenant(context)


@routes.view("/tenant/disown", "POST")
def disown(context: RequestContext) -> Redirect:
    tenants.disown_domain(context, tenants.DisownDomain.parse(context.texts("name", "domain")))
    return back_to_tenant(context)


@routes.view("/tenant/pause", "POST")
def pause(context: RequestContext) -> Redirect:
    dispatch.pause_dispatch(context, dispatch.PauseTarget.parse({"tenant": _name(context)}))
    return back_to_tenant(context)


@routes.view("/tenant/resume", "POST")
def resume(context: RequestContext) -> Redirect:
    dispatch.resume_dispatch(context, dispatch.PauseTarget.parse({"tenant": _name(context)}))
    return back_to_tenant(context)


@routes.view("/tenant/portal-link", "POST")
def portal_link(context: RequestContext) -> Page:
    fields = context.texts("name", "role", "keys", "expires_after")
    link = portal.create_portal_link(context, portal.CreatePortalLink.parse(fields))
    return Page("portal_link.html", {"link": link})


@routes.view("/tenant/end-portal-links", "POST")
def end_portal_links(context: RequestContext) -> Redirect:
    portal.revoke_portal_links(context, tenants.TenantName.parse(context.texts("name")))
    return back_to_tenant(context)


def domain_fields(context: RequestContext) -> dict[str, object]:
    owned = context.choice("if_owned", ["move_domain", "share_domain"])
    return {"domains": filters.words(context, "domains")} | ({owned: True} if owned else {})


def back_to_tenant(context: RequestContext) -> Redirect:
    return context.after_change(url("/tenant", name=_name(context)))


def _name(context: RequestContext) -> str:
    return context.required("name")
