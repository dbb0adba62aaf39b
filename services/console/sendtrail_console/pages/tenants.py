from sendtrail.operations import gaps, tenant_lists, tenant_removal, tenants
from sendtrail.operations.paging import all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes

routes = Routes()

_STATES = {
    "confirmed": {"confirmed": True, "removed": False},
    "unconfirmed": {"confirmed": False, "removed": False},
    "removed": {"removed": True},
}


@routes.view("/tenants")
def listing(context: RequestContext) -> Page:
    state = _STATES.get(context.choice("state", list(_STATES)) or "", {})
    # The reconciler keeps the lag recent, so that this page need not wait for Kafka.
    given = {"match": context.text("match"), "after": context.text("after"), "max_lag_age": 120}
    page = tenant_lists.list_tenants(context, tenant_lists.ListTenants.parse({**given, **state}))
    slos = {
        row.tenant: row.slo for row in all_rows(gaps.list_slos, context, gaps.ListSlos.parse({}))
    }
    return Page("tenants.html", {"page": page, "slos": slos, "states": list(_STATES)})


@routes.view("/tenants/add", "POST")
def add(context: RequestContext) -> Page:
    domains = (context.text("domains") or "").replace(",", " ").split()
    request = tenants.AddTenant.parse(
        _fields(context, "name", "format", "move_domain") | {"domains": domains}
    )
    return Page("handover.html", {"handover": tenants.add_tenant(context, request)})


@routes.view("/tenants/rotate", "POST")
def rotate(context: RequestContext) -> Page:
    request = tenants.NewAccount.parse(_fields(context, "name"))
    return Page("handover.html", {"handover": tenants.rotate_tenant(context, request)})


@routes.view("/tenants/confirm", "POST")
def confirm(context: RequestContext) -> Redirect:
    tenants.confirm_tenant(context, tenants.TenantName.parse(_fields(context, "name")))
    return context.after_change("/tenants")


@routes.view("/tenants/remove", "POST")
def remove(context: RequestContext) -> Redirect:
    request = tenant_removal.RemoveTenant.parse(_fields(context, "name"))
    tenant_removal.remove_tenant(context, request)
    return context.after_change("/tenants")


@routes.view("/tenants/delete", "POST")
def delete(context: RequestContext) -> Redirect:
    tenant_removal.delete_tenant(context, tenants.TenantName.parse(_fields(context, "name")))
    return context.after_change("/tenants")


@routes.view("/tenants/count", "POST")
def count(context: RequestContext) -> Page:
    request = tenant_removal.CountTenants.parse(_fields(context, "state", "match"))
    found = tenant_removal.count_tenants(context, request)
    return Page("tenants_counted.html", {"asked": request, "found": found})


@routes.view("/tenants/remove-counted", "POST")
def remove_counted(context: RequestContext) -> Redirect:
    request = tenant_removal.CountedTenants.parse(_fields(context, "match", "counted"))
    tenant_removal.remove_tenants(context, request)
    return context.after_change("/tenants")


@routes.view("/tenants/delete-counted", "POST")
def delete_counted(context: RequestContext) -> Redirect:
    request = tenant_removal.CountedTenants.parse(_fields(context, "match", "counted"))
    tenant_removal.delete_tenants(context, request)
    return context.after_change("/tenants")


def _fields(context: RequestContext, *names: str) -> dict[str, object]:
    return {name: context.text(name) for name in names}
