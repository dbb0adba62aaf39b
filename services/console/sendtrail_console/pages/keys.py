from sendtrail.domain.access.scopes import SCOPES
from sendtrail.operations import keys
from sendtrail.operations.paging import all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes

routes = Routes()


@routes.view("/keys")
def listing(context: RequestContext) -> Page:
    return _listing(context, None)


def _listing(context: RequestContext, secret: str | None) -> Page:
    rows = list(all_rows(keys.list_keys, context, keys.ListKeys.parse({})))
    return Page("keys.html", {"keys": rows, "secret": secret, "scopes": SCOPES})


@routes.view("/keys/create", "POST")
def create(context: RequestContext) -> Page:
    fields = {name: context.text(name) for name in ("mode", "tenant", "name")}
    scopes = [scope for scope in SCOPES if context.text(scope)]
    made = keys.create_key(context, keys.CreateKey.parse(fields | {"scopes": scopes or None}))
    return _listing(context, made.key)


@routes.view("/keys/revoke", "POST")
def revoke(context: RequestContext) -> Redirect:
    keys.revoke_key(context, keys.RevokeKey.parse({"id": context.text("id")}))
    return context.after_change("/keys")
