"""API keys. No key can make or revoke one that may do more than itself."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import Field

from sendtrail.domain.access import keys
from sendtrail.domain.access.keys import ApiKey, KeyMode, ListedKey
from sendtrail.domain.access.scopes import SENDING_SCOPES, TEST_KEY_SCOPES, Scope
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations.caller import Caller, Context
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest

_Tenant = Annotated[str, Field(min_length=1, max_length=1000)]


class CreateKey(Request):
    mode: KeyMode
    """A test key records mail and delivers none. A key makes only keys of its own mode."""
    scopes: list[Scope] = Field(list(SENDING_SCOPES), min_length=1, max_length=100)
    tenant: _Tenant | None = None
    """Bind it to this tenant. A key that is bound makes only keys for its own tenant."""
    name: str | None = Field(None, max_length=200)
    """What it is for."""


class ListKeys(PageRequest):
    tenant: _Tenant | None = None


class RevokeKey(Request):
    id: str = Field(max_length=1000)


@dataclass(frozen=True)
class KeyCreated(ApiKey):
    key: str  # the secret, which cannot be had again

    def summary(self) -> str:
        whose = f" for {self.tenant}" if self.tenant else ""
        return f"Made the {self.mode} key {self.id}{whose}, with {', '.join(self.scopes)}."


@dataclass(frozen=True)
class KeyRevoked:
    id: str
    revoked: bool

    def summary(self) -> str:
        return f"Revoked {self.id}."


@change("keys:write", "Make an API key", for_tenants=True)
def create_key(context: Context, request: CreateKey) -> KeyCreated:
    """Make a key. Its secret is in this answer only."""
    caller = context.caller
    tenant = tenant_of(caller.narrow(request.tenant))
    if caller.mode not in (None, request.mode):
        message = f"A {caller.mode} key can make only {caller.mode} keys."
        raise RefusedError("forbidden", message, field="mode")
    live = [scope for scope in request.scopes if scope not in TEST_KEY_SCOPES]
    if request.mode == "test" and live:
        raise RefusedError(
            "invalid_request",
            f"A test key cannot have the scope {live[0]}, which reaches live data. "
            f"It can have {', '.join(TEST_KEY_SCOPES)}.",
            field="scopes",
        )
    _require_all(caller, request.scopes, "make")
    if tenant and any(known.removed for known in tenants.find(context.db, [tenant]).values()):
        raise RefusedError("conflict", f"The tenant {tenant!r} was removed. Add it again first.")
    key, secret = keys.create_key(
        context.db, request.mode, tenant=tenant, scopes=request.scopes, name=request.name
    )
    return KeyCreated(**as_dict(key), key=secret)


@query("keys:read", for_tenants=True)
def list_keys(context: Context, request: ListKeys) -> Page[ListedKey]:
    """List the keys without their secrets: the newest first, and the revoked ones last."""
    fetch = partial(
        keys.list_keys,
        context.db,
        reach=context.caller.narrow(request.tenant),
        before=request.last_key(tuple[bool, datetime, str]),
    )
    return request.page(fetch, lambda key: (not key.revoked_at, key.created_at, key.id))


@change("keys:write", "Revoke an API key", for_tenants=True)
def revoke_key(context: Context, request: RevokeKey) -> KeyRevoked:
    """Refuse a key from now on. Its idempotency keys stay used."""
    for key in list(keys.list_keys(context.db, 1, context.caller.reach, id_or_secret=request.id)):
        _require_all(context.caller, key.scopes, "revoke")
        keys.revoke_key(context.db, key.id)
        return KeyRevoked(key.id, True)
    raise RefusedError("not_found", "There is no such key.")  # What was given may be a secret.


def _require_all(caller: Caller, scopes: list[Scope], verb: str) -> None:
    if lacking := caller.lacking(scopes):
        message = f"This key lacks the scope {lacking[0]}, so it cannot {verb} a key that has it."
        raise RefusedError("forbidden", message)
