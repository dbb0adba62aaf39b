"""Each tenant's counts and rates by day. They equal the daily views, but are read by index."""

from dataclasses import dataclass
from datetime import date

from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, select_matching

_COUNTED = ("sent", "delivered", "bounced", "complained", "opened", "clicked")
_SUMS = ", ".join(
    f"coalesce(sum(events) FILTER (WHERE type = 'email.{name}'), 0)::bigint AS {name}"
    for name in _COUNTED
)


@dataclass(frozen=True)
class DailyRates:
    """A rate is a share of that UTC day's deliveries and bounces, and null if it had none."""

    day: str
    tenant: str | None
    sent: int
    delivered: int
    bounced: int
    complained: int
    opened: int
    clicked: int
    delivery_rate: float | None
    bounce_rate: float | None
    complaint_rate: float | None


def list_rates(
    db: Database,
    limit: int,
    reach: Reach,
    first: date,
    last: date | None,
    after: tuple[date, str] | None,
) -> list[DailyRates]:
    query = f"""
        SELECT day, tenant, {", ".join(_COUNTED)}, delivered / outcomes AS delivery_rate,
               bounced / outcomes AS bounce_rate, complained / outcomes AS complaint_rate
        FROM (SELECT period::date::text AS day, nullif(tenant, '') AS tenant, {_SUMS}
              FROM sendtrail.event_counts
              WHERE grain = 'day' AND NOT of_all AND starts_with(type, 'email.') AND {{matching}}
              GROUP BY period, event_counts.tenant HAVING sum(events) > 0) AS counted,
             nullif((delivered + bounced)::float, 0) AS outcomes
        ORDER BY day DESC, tenant NULLS FIRST
    """
    conditions = {
        "tenant = %s": tenant_of(reach),
        "period >= %s": first,
        "period <= %s": last,
        "(period < %s OR period = %s AND tenant > %s)": after and (after[0], *after),
    }
    return [DailyRates(**row) for row in select_matching(db, query, conditions, limit)]
