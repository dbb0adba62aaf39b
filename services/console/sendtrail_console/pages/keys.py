from typing import get_args

from sendtrail.domain.access.keys import KeyMode, create_key, list_keys, revoke_key
from sendtrail.domain.access.scopes import SENDING_SCOPES
from sendtrail_console.context import Done, Page, RequestContext, Routes

routes = Routes()


@routes.view("/keys")
def keys(context: RequestContext) -> Page:
    return _listing(context, None)


@routes.change("/keys/create", "Make an API key")
def create(context: RequestContext) -> Done:
    mode: KeyMode = context.choice("mode", get_args(KeyMode)) or "test"
    scope = context.choice("scope", SENDING_SCOPES)
    key, secret = create_key(
        context.db,
        mode,
        tenant=context.text("tenant"),
        scopes=[scope] if scope else SENDING_SCOPES,
        name=context.text("name"),
    )
    return Done(f"Made the {mode} key {key.id}.", _listing(context, secret))


@routes.change("/keys/revoke", "Revoke an API key")
def revoke(context: RequestContext) -> Done:
    return Done(f"Revoked {revoke_key(context.db, context.required('id'))}.", "/keys")


def _listing(context: RequestContext, secret: str | None) -> Page:
    return Page(
        "keys.html",
        {"keys": list(list_keys(context.db)), "secret": secret, "scopes": SENDING_SCOPES},
    )
