"""Each tenant's bounce and complaint rates over the last hour and day, judged against the limits.

They are read from the archive's counts, so they include mail that did not pass through the sender.
"""

from dataclasses import dataclass
from typing import Literal

from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.database import Database, fill_in_matching, transaction
from sendtrail.infra.settings import Settings

Window = Literal["hour", "day"]
Measure = Literal["bounces", "complaints"]
Verdict = Literal["offending", "ok", "too_few", "unknown"]

# Fewer than these can be chance: one complaint in a thousand emails is over Resend's limit.
_FEWEST_BOUNCES, _FEWEST_COMPLAINTS = 10, 3
_COUNTS = """
    SELECT tenant, grain, sum(emails)::bigint, sum(bounced)::bigint, sum(complained)::bigint,
        max(emails)::bigint
    FROM (
        SELECT tenant, grain,
            sum(CASE WHEN type <> 'email.complained' THEN events ELSE 0 END) AS emails,
            sum(CASE type WHEN 'email.bounced' THEN events ELSE 0 END) AS bounced,
            sum(CASE type WHEN 'email.complained' THEN events ELSE 0 END) AS complained
        FROM sendtrail.event_counts
        WHERE grain IN ('minute', 'hour') AND NOT of_all AND {matching}
          AND type IN ('email.delivered', 'email.bounced', 'email.complained')
          AND period > now() - CASE grain WHEN 'minute' THEN interval '1h' ELSE interval '24h' END
          AND period < now() + interval '5 minutes'
        GROUP BY tenant, grain, CASE grain WHEN 'hour' THEN period END) AS counted
    GROUP BY tenant, grain
"""


@dataclass(frozen=True)
class Rates:
    emails: int  # that were delivered or bounced
    bounced: int
    complained: int
    bounce_rate: float | None
    complaint_rate: float | None
    over_limit: list[Measure]

    def rate_of(self, measure: Measure) -> float:
        return (self.bounce_rate if measure == "bounces" else self.complaint_rate) or 0

    def describe(self) -> str:
        """Say what is over its limit."""
        words = {"bounces": "{:.1%} bounces", "complaints": "{:.2%} complaints"}
        faults = (words[measure].format(self.rate_of(measure)) for measure in self.over_limit)
        return " and ".join(faults)


@dataclass(frozen=True)
class Standing:
    tenant: str | None  # None for the mail that has no tenant
    verdict: Verdict
    hour: Rates
    day: Rates

    @property
    def windows(self) -> dict[Window, Rates]:
        return {"hour": self.hour, "day": self.day}

    @property
    def telling_window(self) -> Window:
        return "hour" if self.hour.over_limit else "day"


def judge(
    settings: Settings, emails: int = 0, bounced: int = 0, complained: int = 0, *, peak: int = 0
) -> Rates:
    """Complaints are set against `peak` emails, if those are more."""
    bounce_rate = bounced / emails if emails else None
    audience = max(emails, peak)
    complaint_rate = complained / audience if audience else None
    least = settings.reputation_min_emails
    over: list[Measure] = []
    if emails >= least and bounced >= _FEWEST_BOUNCES and bounced / emails > settings.bounce_limit:
        over.append("bounces")
    enough = audience >= least and complained >= _FEWEST_COMPLAINTS
    if enough and complained / audience > settings.complaint_limit:
        over.append("complaints")
    return Rates(emails, bounced, complained, bounce_rate, complaint_rate, over)


def read_ranking(db: Database, settings: Settings, reach: Reach) -> list[Standing]:
    """Judge each tenant that had mail in the last day, and return the worst first."""
    with transaction(db):
        rows = db.execute(*fill_in_matching(_COUNTS, {"tenant = %s": tenant_of(reach)})).fetchall()
    counts = {(tenant, grain): numbers for tenant, grain, *numbers in rows}
    is_current = not is_stale(read_watermark(db, "archiver"))
    standings = []
    for tenant in sorted({tenant for tenant, _ in counts}):
        *of_day, busiest_hour = counts.get((tenant, "hour"), [0])
        # Complaints come hours after the mail, when the tenant may be sending far less.
        hour = judge(settings, *counts.get((tenant, "minute"), [])[:3], peak=busiest_hour)
        day = judge(settings, *of_day)
        verdict = _verdict(settings, hour, day, is_current=is_current)
        standings.append(Standing(tenant or None, verdict, hour, day))
    return sorted(standings, key=lambda standing: _severity(settings, standing), reverse=True)


def read_standing(db: Database, settings: Settings, tenant: str) -> Standing:
    if ranking := read_ranking(db, settings, tenant):
        return ranking[0]
    nothing, is_current = judge(settings), not is_stale(read_watermark(db, "archiver"))
    return Standing(tenant, "too_few" if is_current else "unknown", nothing, nothing)


def offenders(ranking: list[Standing]) -> list[Standing]:
    return [standing for standing in ranking if standing.verdict == "offending"]


def _verdict(settings: Settings, hour: Rates, day: Rates, *, is_current: bool) -> Verdict:
    if hour.over_limit or day.over_limit:
        return "offending"
    if not is_current:
        return "unknown"
    return "ok" if day.emails >= settings.reputation_min_emails else "too_few"


def _severity(settings: Settings, standing: Standing) -> tuple[bool, float, int]:
    limits: dict[Measure, float] = {
        "bounces": settings.bounce_limit,
        "complaints": settings.complaint_limit,
    }
    shares_of_limit = [
        rates.rate_of(measure) / limit
        for rates in standing.windows.values()
        for measure, limit in limits.items()
        if rates.emails >= settings.reputation_min_emails or measure in rates.over_limit
    ]
    return standing.verdict == "offending", max(shares_of_limit, default=-1), standing.day.emails
