from typing import get_args

from sendtrail.domain.access.keys import SCOPES, KeyMode, create_key, list_keys, revoke_key
from sendtrail_console.context import Done
from sendtrail_console.context import Page
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit

routes = Routes()


@routes.view("/keys")
def keys(visit: Visit) -> Page:
    return _listing(visit, None)


@routes.change("/keys/create", "Make an API key")
def create(visit: Visit) -> Done:
    mode: KeyMode = visit.choice("mode", get_args(KeyMode)) or "test"
    scope = visit.choice("scope", SCOPES)
    key, secret = create_key(
        visit.db,
        mode,
        tenant=visit.text("tenant"),
        scopes=[scope] if scope else SCOPES,
        name=visit.text("name"),
    )
    return Done(f"Made the {mode} key {key.id}.", _listing(visit, secret))


@routes.change("/keys/revoke", "Revoke an API key")
def revoke(visit: Visit) -> Done:
    return Done(f"Revoked {revoke_key(visit.db, visit.required('id'))}.", "/keys")


def _listing(visit: Visit, secret: str | None) -> Page:
    return Page(
        "keys.html", {"keys": list(list_keys(visit.db)), "secret": secret, "scopes": SCOPES}
    )
