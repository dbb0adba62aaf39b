"""The store of API keys. Only a key's digest is kept."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sendtrail.domain.access.scopes import SCOPES, SENDING_SCOPES, Scope, allows
from sendtrail.domain.events.tags import check_tag_text
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database, Row, select_matching

KeyMode = Literal["live", "test"]


@dataclass(frozen=True)
class ApiKey:
    id: str
    mode: KeyMode
    tenant: str | None
    scopes: Sequence[str]


def digest_of(secret: str) -> bytes:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def create_key(
    db: Database,
    mode: KeyMode,
    *,
    tenant: str | None = None,
    scopes: Sequence[str] = SENDING_SCOPES,
    name: str | None = None,
    secret: str | None = None,
) -> tuple[ApiKey, str]:
    """Return the key, and the secret that cannot be had again."""
    if unknown := [scope for scope in scopes if scope not in SCOPES]:
        raise SendtrailError(f"There is no scope {unknown[0]!r}, only {', '.join(SCOPES)}.")
    try:
        check_tag_text("-" if tenant is None else tenant, "A tenant's name")
    except ValueError as error:
        raise SendtrailError(f"{error}.") from None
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


def list_keys(db: Database, limit: int | None = None) -> Iterator[Row]:
    query = """
        SELECT id, name, mode, tenant, scopes, created_at, revoked_at FROM sendtrail.api_keys
        ORDER BY revoked_at IS NOT NULL, created_at DESC
    """
    return select_matching(db, query, {}, limit)


def revoke_key(db: Database, id_or_secret: str) -> str:
    """Return the key's id."""
    row = db.execute(
        """
        UPDATE sendtrail.api_keys SET revoked_at = coalesce(revoked_at, now())
        WHERE id = %s OR digest = %s RETURNING id
        """,
        [id_or_secret, digest_of(id_or_secret)],
    ).fetchone()
    if not row:
        raise SendtrailError("There is no such key. `keys list` shows their ids.")
    return str(row[0])


def revoke_keys_of(db: Database, tenant: str) -> None:
    query = (
        "UPDATE sendtrail.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE tenant = %s"
    )
    db.execute(query, [tenant])
