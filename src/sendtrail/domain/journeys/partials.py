"""Partials, and their store. A layout is a partial that has `{{ content }}` in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self

from psycopg.types.json import Json
from pydantic import model_validator

from sendtrail.domain.journeys.fields import BY_LOCALE, Bodies, Name, Tenant
from sendtrail.domain.journeys.journey import NO_LAYOUT
from sendtrail.domain.journeys.markup import insertions
from sendtrail.domain.journeys.versions import version_at
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database


class Partial(Bodies):
    id: Name
    tenant: Tenant | None = None
    locales: Annotated[dict[str, Bodies] | None, BY_LOCALE] = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.id == NO_LAYOUT:
            raise ValueError(f"its id cannot be {NO_LAYOUT!r}, which stands for no layout")
        variants: dict[str, Bodies] = {"": self, **(self.locales or {})}
        for locale, bodies in variants.items():
            if not bodies.has_a_body:
                raise ValueError(f"{f'the locale {locale}' if locale else 'it'} needs html or text")
        return self

    @property
    def is_layout(self) -> bool:
        return any(not tag.partial for tag in insertions(self.html or self.text or ""))


@dataclass(frozen=True)
class StoredPartial:
    partial: Partial
    updated_at: datetime

    @property
    def version(self) -> str:
        return version_at(self.updated_at)


def select_partials(db: Database, reach: Reach) -> list[StoredPartial]:
    """Return those that a tenant's mail can use: its own, and the shared ones."""
    query = """
        SELECT definition, updated_at FROM sendtrail.partials
        WHERE tenant IN ('', coalesce(%s, tenant)) ORDER BY id, tenant
    """
    rows = db.execute(query, [tenant_of(reach)])
    return [StoredPartial(Partial.model_validate(fields), at) for fields, at in rows]


def save(db: Database, partial: Partial) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.partials (id, tenant, definition) VALUES (%s, %s, %s)
        ON CONFLICT (tenant, id) DO UPDATE SET definition = excluded.definition, updated_at = now()
        """,
        [partial.id, partial.tenant or "", Json(partial.as_written())],
    )


def delete(db: Database, partial: Partial) -> None:
    query = "DELETE FROM sendtrail.partials WHERE id = %s AND tenant = %s"
    db.execute(query, [partial.id, partial.tenant or ""])


def delete_of_tenants(db: Database, tenants: Sequence[str]) -> None:
    db.execute("DELETE FROM sendtrail.partials WHERE tenant = ANY(%s)", [list(tenants)])
