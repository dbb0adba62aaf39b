"""What a test key may know of the suppression list, which all tenants share.

A live request shows that an address is suppressed only at the price of mailing it if it is not.
A test request costs nothing, so it is told only of what its own tenant's mail caused.
"""

from collections.abc import Collection

from sendtrail.infra.database import Database

Addressee = tuple[str, str | None]  # the address and the tenant


def own_suppressions(db: Database, asked: Collection[Addressee]) -> set[Addressee]:
    """What no known email caused, such as an import, counts as belonging to no tenant."""
    if not asked:
        return set()
    query = """
        SELECT asked.address, asked.tenant
        FROM unnest(%s::text[], %s::text[]) AS asked (address, tenant),
        LATERAL (SELECT email_id FROM sendtrail.suppressions
                 WHERE address = (SELECT sendtrail.suppression_key(asked.address))
                   AND reason <> '' LIMIT 1) AS cause
        WHERE asked.tenant IS NOT DISTINCT FROM coalesce(
            (SELECT tenant FROM sendtrail.outgoing WHERE email_id = cause.email_id LIMIT 1),
            (SELECT tenant FROM sendtrail.events
             WHERE email_id = nullif(cause.email_id, '') AND tenant IS NOT NULL LIMIT 1))
    """
    return set(db.execute(query, [list(column) for column in zip(*asked, strict=True)]))
