from sendtrail.domain.access.scopes import SCOPES
from sendtrail.operations import keys
from sendtrail.operations.operation import Request
from sendtrail.operations.tenant_lists import list_tenant_names
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.paging import pager

routes = Routes()


@routes.view("/keys")
def listing(context: RequestContext) -> Page:
    page = keys.list_keys(context, keys.ListKeys.parse(context.texts("tenant", "after")))
    values = {
        "page": page,
        "pager": pager(context, len(page.data), page.next),
        "scopes": [scope for scope in SCOPES if context.caller.may(scope)],
        "tenants": list_tenant_names(context, Request()),
    }
    return Page("keys.html", values)


@routes.view("/keys/create", "POST")
def create(context: RequestContext) -> Page:
    scopes = [scope for scope in SCOPES if context.text(scope)]
    fields = context.texts("mode", "tenant", "name") | {"scopes": scopes or None}
    key = keys.create_key(context, keys.CreateKey.parse(fields))
    is_unknown = key.tenant and key.tenant not in list_tenant_names(context, Request())

    return Page("key.html", {"key": key, "is_unknown": is_unknown})


@routes.view("/keys/revoke", "POST")
def revoke(context: RequestContext) -> Redirect:
    keys.revoke_key(context, keys.RevokeKey.parse(context.texts("id")))
    tenant = context.text("of_tenant")
    return context.after_change(url("/tenant", name=tenant) if tenant else "/keys")
