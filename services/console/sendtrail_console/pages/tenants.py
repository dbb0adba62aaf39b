from sendtrail.operations import gaps, tenant_lists, tenant_removal, tenants
from sendtrail.operations.paging import all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes
from sendtrail_console.pages.handover import handover_page
from sendtrail_console.pages.tenant import MAX_LAG_AGE, back_to_tenant, domain_fields
from sendtrail_console.paging import pager

routes = Routes()

_STATES = {
    "confirmed": {"confirmed": True, "removed": False},
    "unconfirmed": {"confirmed": False, "removed": False},
    "removed": {"removed": True},
}


@routes.view("/tenants")
def listing(context: RequestContext) -> Page:
    state = _STATES.get(context.choice("state", list(_STATES)) or "", {})
    given = context.texts("match", "after") | {"max_lag_age": MAX_LAG_AGE}
    page = tenant_lists.list_tenants(context, tenant_lists.ListTenants.parse({**given, **state}))
    slos = {
        row.tenant: row.slo for row in all_rows(gaps.list_slos, context, gaps.ListSlos.parse({}))
    }
    values = {"page": page, "pager": pager(context, len(page.data), page.next)}
    return Page("tenants.html", values | {"slos": slos, "states": list(_STATES)})


@routes.view("/tenants/add", "POST")
def add(context: RequestContext) -> Page:
    request = tenants.AddTenant.parse(context.texts("name", "format") | domain_fields(context))
    return handover_page(tenants.add_tenant(context, request))


@routes.view("/tenants/make-account", "POST")
def make_account(context: RequestContext) -> Page:
    request = tenants.NewAccount.parse(context.texts("name"))
    return handover_page(tenants.make_account(context, request))


@routes.view("/tenants/rotate", "POST")
def rotate(context: RequestContext) -> Page:
    request = tenants.NewAccount.parse(context.texts("name"))
    return handover_page(tenants.rotate_tenant(context, request))


@routes.view("/tenants/confirm", "POST")
def confirm(context: RequestContext) -> Redirect:
    tenants.confirm_tenant(context, tenants.TenantName.parse(context.texts("name")))
    return back_to_tenant(context)


@routes.view("/tenants/remove", "POST")
def remove(context: RequestContext) -> Redirect:
    request = tenant_removal.RemoveTenant.parse(context.texts("name"))
    tenant_removal.remove_tenant(context, request)
    return context.after_change("/tenants")


@routes.view("/tenants/delete", "POST")
def delete(context: RequestContext) -> Redirect:
    tenant_removal.delete_tenant(context, tenants.TenantName.parse(context.texts("name")))
    return context.after_change("/tenants")


@routes.view("/tenants/count", "POST")
def count(context: RequestContext) -> Page:
    request = tenant_removal.CountTenants.parse(context.texts("state", "match"))
    found = tenant_removal.count_tenants(context, request)
    return Page("tenants_counted.html", {"asked": request, "found": found})


@routes.view("/tenants/remove-counted", "POST")
def remove_counted(context: RequestContext) -> Redirect:
    request = tenant_removal.CountedTenants.parse(context.texts("match", "counted"))
    tenant_removal.remove_tenants(context, request)
    return context.after_change("/tenants")


@routes.view("/tenants/delete-counted", "POST")
def delete_counted(context: RequestContext) -> Redirect:
    request = tenant_removal.CountedTenants.parse(context.texts("match", "counted"))
    tenant_removal.delete_tenants(context, request)
    return context.after_change("/tenants")
