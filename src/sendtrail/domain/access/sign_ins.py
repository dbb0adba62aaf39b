"""The store of who may use the console."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from sendtrail.domain.access import activity
from sendtrail.domain.access.keys import digest_of
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.service import console_url
from sendtrail.infra.settings import Settings

Role = Literal["admin", "viewer"]
LIFETIMES = {"link": timedelta(hours=24), "session": timedelta(days=30)}
# Short, since a person's groups are read only when they sign in.
OIDC_SESSION_LIFETIME = timedelta(hours=12)


@dataclass(frozen=True)
class Person:
    name: str
    role: Role
    time_zone: str | None = field(default=None, kw_only=True)

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


@dataclass(frozen=True)
class SignIn(Person):
    created_at: datetime
    last_used_at: datetime | None
    oidc: bool  # whether the person signs in through OpenID Connect


def issue_link(db: Database, settings: Settings, name: str, role: Role) -> str:
    if not (name == name.strip() and 0 < len(name) <= 100 and name.isprintable()):
        message = "A name is 1 to 100 printable characters."
        raise RefusedError("invalid_request", message, field="name")
    with db.transaction():
        query = "SELECT FROM sendtrail.sign_ins WHERE name = %s AND subject IS NOT NULL"
        if db.execute(query, [name]).rowcount:
            message = f"{name} signs in through OpenID Connect, whose groups decide the role."
            raise RefusedError("conflict", message, field="name")
        changed = db.execute(
            """
            INSERT INTO sendtrail.sign_ins AS known (name, role) VALUES (%s, %s)
            ON CONFLICT (name) DO UPDATE SET role = excluded.role WHERE known.role <> excluded.role
            """,
            [name, role],
        )
        if changed.rowcount:  # A link or session is good only for the role that it was made for.
            end_links_and_sessions(db, name)
        return f"{console_url(settings)}/sign-in?token={_issue(db, 'link', name)}"


def open_session(db: Database, link_token: str) -> str | None:
    if not (person := _holder(db, "link", link_token)):
        return None
    with db.transaction():
        query = "UPDATE sendtrail.sign_ins SET last_used_at = now() WHERE name = %s"
        db.execute(query, [person.name])
        # With the row locked, ask again: a change of role may just have ended the link.
        return _issue(db, "session", person.name) if _holder(db, "link", link_token) else None


def open_oidc_session(db: Database, subject: str, name: str, role: Role) -> str:
    """A subject keeps its first name. It never takes over another person's."""
    with db.transaction():
        for candidate in (name, f"{name} ({digest_of(subject).hex()[:6]})"):
            query = """
                INSERT INTO sendtrail.sign_ins (name, role, subject) VALUES (%s, %s, %s)
                ON CONFLICT DO NOTHING
            """
            db.execute(query, [candidate, role, subject])
        query = """
            SELECT name, role, last_used_at IS NULL FROM sendtrail.sign_ins
            WHERE subject = %s FOR UPDATE
        """
        if not (known := db.execute(query, [subject]).fetchone()):
            raise RefusedError("conflict", f"Another person has the name {name}. Ask an admin.")
        name, earlier_role, is_new = known
        query = "UPDATE sendtrail.sign_ins SET role = %s, last_used_at = now() WHERE name = %s"
        db.execute(query, [role, name])
        if is_new or role != earlier_role:
            end_links_and_sessions(db, name)
            entry = activity.begin(db, name, "Get a role from the provider")
            activity.conclude(db, entry, f"Their groups give {name} the role {role}.")
        return _issue(db, "session", name, OIDC_SESSION_LIFETIME)


def signed_in(db: Database, session: str) -> Person | None:
    return _holder(db, "session", session)


def close_session(db: Database, session: str) -> None:
    db.execute("DELETE FROM sendtrail.sign_in_tokens WHERE digest = %s", [digest_of(session)])


def end_links_and_sessions(db: Database, name: str) -> None:
    db.execute("DELETE FROM sendtrail.sign_in_tokens WHERE name = %s", [name])


def set_time_zone(db: Database, name: str, zone: str) -> None:
    db.execute("UPDATE sendtrail.sign_ins SET time_zone = %s WHERE name = %s", [zone, name])


def list_sign_ins(db: Database) -> list[SignIn]:
    query = """
        SELECT name, role, created_at, last_used_at, time_zone, subject IS NOT NULL
        FROM sendtrail.sign_ins ORDER BY name
    """
    return [
        SignIn(name, role, created_at, used_at, is_oidc, time_zone=zone)
        for name, role, created_at, used_at, zone, is_oidc in db.execute(query)
    ]


def revoke(db: Database, name: str) -> bool:
    return db.execute("DELETE FROM sendtrail.sign_ins WHERE name = %s", [name]).rowcount > 0


def revoke_subject(db: Database, subject: str) -> None:
    db.execute("DELETE FROM sendtrail.sign_ins WHERE subject = %s", [subject])


def _issue(db: Database, kind: str, name: str, lifetime: timedelta | None = None) -> str:
    token = secrets.token_urlsafe(32)
    db.execute("DELETE FROM sendtrail.sign_in_tokens WHERE expires_at < now()")
    query = "INSERT INTO sendtrail.sign_in_tokens VALUES (%s, %s, %s, now() + %s)"
    db.execute(query, [digest_of(token), kind, name, lifetime or LIFETIMES[kind]])
    return token


def _holder(db: Database, kind: str, token: str) -> Person | None:
    query = """
        SELECT name, role, time_zone
        FROM sendtrail.sign_in_tokens JOIN sendtrail.sign_ins USING (name)
        WHERE digest = %s AND kind = %s AND expires_at > now()
    """
    row = db.execute(query, [digest_of(token), kind]).fetchone()
    return Person(row[0], row[1], time_zone=row[2]) if row else None
