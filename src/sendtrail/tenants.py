"""The store of tenants."""

from collections.abc import Sequence

from sendtrail.database import Database, take_turn, transaction


def admit(db: Database, names: Sequence[str], cap: int) -> set[str]:
    """Register new names, first come first served up to the cap. Return those that are tenants."""
    with transaction(db):
        take_turn(db, "tenants")
        db.execute(
            """
            INSERT INTO sendtrail.tenants (name)
            SELECT name FROM unnest(%s::text[]) WITH ORDINALITY AS seen (name, turn)
            WHERE NOT EXISTS (SELECT FROM sendtrail.tenants WHERE tenants.name = seen.name)
            ORDER BY turn
            LIMIT greatest(0, %s - (SELECT count(*) FROM sendtrail.tenants))
            """,
            [list(names), cap],
        )
        known = db.execute("SELECT name FROM sendtrail.tenants WHERE name = ANY(%s)", [list(names)])
        return {name for (name,) in known}
