"""The store of the links and sessions of tenants' portals."""

import secrets
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime, timedelta

from sendtrail.domain.access.keys import digest_of
from sendtrail.domain.access.scopes import SENDING_SCOPES, Scope
from sendtrail.domain.access.sign_ins import Role
from sendtrail.infra.database import Database

SESSION_LIFETIME = timedelta(hours=8)
_READING: tuple[Scope, ...] = (
    *("events:read", "gaps:read", "messages:read", "status:read", "tenants:read"),
    "endpoints:read",
)


@dataclass(frozen=True)
class Grant:
    """What a link, and each session that it opens, allows."""

    tenant: str
    role: Role
    keys: bool
    return_url: str | None
    made_by: str

    @property
    def scopes(self) -> list[Scope]:
        scopes = [*_READING]
        if self.keys:
            scopes.append("keys:read")
        if self.role == "admin":
            scopes.append("endpoints:write")
        if self.role == "admin" and self.keys:
            scopes += ["keys:write", *SENDING_SCOPES]
        return scopes


def issue_link(db: Database, grant: Grant, lifetime: timedelta) -> tuple[str, datetime]:
    """Return the token, and when it expires."""
    db.execute("DELETE FROM sendtrail.portal_tokens WHERE expires_at < now()")
    token = secrets.token_urlsafe(32)
    [[expires_at]] = db.execute(
        """
        INSERT INTO sendtrail.portal_tokens VALUES (%s, 'link', %s, %s, %s, %s, %s, now() + %s)
        RETURNING expires_at
        """,
        [digest_of(token), *astuple(grant), lifetime],
    )
    return token, expires_at


def open_session(db: Database, link_token: str) -> str | None:
    session = secrets.token_urlsafe(32)
    opened = db.execute(
        """
        INSERT INTO sendtrail.portal_tokens
        SELECT %s, 'session', tenant, role, keys, return_url, made_by, now() + %s
        FROM sendtrail.portal_tokens
        WHERE digest = %s AND kind = 'link' AND expires_at > now() FOR SHARE
        """,
        [digest_of(session), SESSION_LIFETIME, digest_of(link_token)],
    )
    return session if opened.rowcount and signed_in(db, session) else None


def signed_in(db: Database, session: str) -> Grant | None:
    """A session ends with its tenant, and with the key that made its link."""
    query = """
        SELECT tenant, role, keys, return_url, made_by FROM sendtrail.portal_tokens AS token
        WHERE digest = %s AND kind = 'session' AND expires_at > now()
          AND EXISTS (SELECT FROM sendtrail.tenants WHERE name = token.tenant AND NOT removed)
          AND NOT EXISTS (
              SELECT FROM sendtrail.api_keys WHERE id = token.made_by AND revoked_at IS NOT NULL)
    """
    row = db.execute(query, [digest_of(session)]).fetchone()
    return Grant(*row) if row else None


def close_session(db: Database, session: str) -> None:
    db.execute("DELETE FROM sendtrail.portal_tokens WHERE digest = %s", [digest_of(session)])


def revoke(db: Database, tenants: Sequence[str]) -> None:
    """End these tenants' links, and then their sessions, with any that a link was just opening."""
    query = "DELETE FROM sendtrail.portal_tokens WHERE tenant = ANY(%s) AND kind = %s"
    for kind in ("link", "session"):
        db.execute(query, [list(tenants), kind])
