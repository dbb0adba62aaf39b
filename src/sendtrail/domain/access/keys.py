"""The store of API keys. Only a key's digest is kept."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sendtrail.domain.access.scopes import SENDING_SCOPES, Scope, allows
from sendtrail.domain.tenants.names import check_tenant_name
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, select_matching

KeyMode = Literal["live", "test"]
_NAMED = "(id = %s OR digest = %s)"


@dataclass(frozen=True)
class ApiKey:
    id: str
    mode: KeyMode
    tenant: str | None
    scopes: Sequence[str]


@dataclass(frozen=True)
class ListedKey:
    id: str
    name: str | None
    mode: KeyMode
    tenant: str | None
    scopes: list[Scope]
    created_at: datetime
    revoked_at: datetime | None


def digest_of(secret: str) -> bytes:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def create_key(
    db: Database,
    mode: KeyMode,
    *,
    tenant: str | None = None,
    scopes: Sequence[Scope] = SENDING_SCOPES,
    name: str | None = None,
    secret: str | None = None,
) -> tuple[ApiKey, str]:
    """Return the key, and the secret that cannot be had again."""
    if tenant is not None:
        check_tenant_name(tenant, db)
    secret = secret or f"st_{mode}_{secrets.token_hex(24)}"
    digest = digest_of(secret)
    key = ApiKey(f"key_{digest.hex()[:16]}", mode, tenant, sorted(set(scopes)))
    db.execute(
        """
        INSERT INTO sendtrail.api_keys (id, digest, mode, tenant, scopes, name)
        VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (digest) DO NOTHING
        """,
        [key.id, digest, mode, tenant, key.scopes, name],
    )
    return key, secret


def find_keys(db: Database, digests: Iterable[bytes]) -> dict[bytes, ApiKey]:
    query = """
        SELECT digest, id, mode, tenant, scopes FROM sendtrail.api_keys
        WHERE digest = ANY(%s) AND revoked_at IS NULL
    """
    return {digest: ApiKey(*key) for digest, *key in db.execute(query, [list(set(digests))])}


def authorise(key: ApiKey | None, scope: Scope) -> ApiKey:
    if not key:
        raise RefusedError("unauthorized", "The API key is wrong or revoked.")
    if not allows(key.scopes, scope):
        raise RefusedError("forbidden", f"The API key lacks the scope {scope}.")
    return key


def list_keys(
    db: Database,
    limit: int | None,
    reach: Reach,
    *,
    id_or_secret: str | None = None,
    before: tuple[bool, datetime, str] | None = None,
) -> Iterator[ListedKey]:
    query = """
        SELECT id, name, mode, tenant, scopes, created_at, revoked_at FROM sendtrail.api_keys
        WHERE {matching} ORDER BY revoked_at IS NULL DESC, created_at DESC, id DESC
    """
    conditions = {
        "tenant = %s": tenant_of(reach),
        _NAMED: None if id_or_secret is None else (id_or_secret, digest_of(id_or_secret)),
        "(revoked_at IS NULL, created_at, id) < (%s, %s, %s)": before,
    }
    return (ListedKey(**row) for row in select_matching(db, query, conditions, limit))


def revoke_key(db: Database, id_or_secret: str) -> None:
    query = f"UPDATE sendtrail.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE {_NAMED}"
    db.execute(query, [id_or_secret, digest_of(id_or_secret)])


def revoke_keys_of(db: Database, tenant: str) -> None:
    query = (
        "UPDATE sendtrail.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE tenant = %s"
    )
    db.execute(query, [tenant])
