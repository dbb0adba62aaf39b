"""Whether a tenant's bounces or complaints put the account at risk."""

from collections.abc import Iterator

from sendtrail.domain.health.findings import Finding
from sendtrail.domain.reputation.standings import Standing, offenders
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.database import Database
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings

_MOST_NAMED = 5


def check_reputation(
    db: Database, settings: Settings, ranking: list[Standing]
) -> Iterator[Finding]:
    found = offenders(ranking)
    for standing in found[:_MOST_NAMED]:
        yield _offence(settings, standing)
    if more := len(found[_MOST_NAMED:]):
        detail = f"More tenants that are over a limit: {more:,}."
        cure = command("reputation", data_dir=settings.data_dir)
        yield Finding("reputation", "warning", detail, cure)
    if is_stale(read_watermark(db, "archiver")):
        detail = "Without the archiver, new bounces and complaints are not counted."
        yield Finding("reputation", "unknown", detail)
    elif not found:
        yield Finding("reputation", "ok", "No tenant is over the limit for bounces or complaints.")


def _offence(settings: Settings, standing: Standing) -> Finding:
    tenant, window, folder = standing.tenant, standing.telling_window, settings.data_dir
    who = f"The tenant {tenant}" if tenant else "Mail without a tenant"
    detail = f"{who} has {standing.windows[window].describe()} in the last {window}."
    if not tenant:
        pause = command("dispatch", "pause", data_dir=folder)
        return Finding("reputation", "warning", detail, f"To hold all mail:\n{pause}")
    pause = command("dispatch", "pause", "--tenant", tenant, data_dir=folder)
    look = command("reputation", "--tenant", tenant, data_dir=folder)
    cure = f"To hold its mail:\n{pause}\nTo find the journey or tag at fault:\n{look}"
    return Finding("reputation", "warning", detail, cure)
