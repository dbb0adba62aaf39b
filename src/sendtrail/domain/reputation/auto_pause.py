"""Pausing the journey or tag that puts a tenant over a limit."""

import structlog

from sendtrail.domain.access import activity
from sendtrail.domain.reputation.breakdown import Stream, read_sample, streams_in, total
from sendtrail.domain.reputation.standings import Rates, Window, offenders, read_ranking
from sendtrail.domain.sending import holds
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

_REST_SECONDS = 20
# Of the bounces or complaints. A tag such as a user's id explains too few to be worth a pause.
_LEAST_SHARE = 0.1


class AutoPause:
    def __init__(self, db: Database, sleep: Sleep, settings: Settings) -> None:
        self._db = db
        self._sleep = sleep
        self._settings = settings

    def turn(self) -> float:
        for standing in offenders(read_ranking(self._db, self._settings, ALL_TENANTS)):
            if standing.tenant:
                self._pause_cause(standing.tenant, standing.telling_window)
                self._sleep(0)  # Shows that the loop is alive, however many there are.
        return _REST_SECONDS

    def close(self) -> None:
        pass

    def _pause_cause(self, tenant: str, window: Window) -> None:
        db, settings = self._db, self._settings
        sample = read_sample(db, settings, tenant, window)
        # What a pause already holds, or an operator has let go on, is no reason for another.
        unanswered = [group for group in sample if group.is_new and not group.is_paused]
        if not (whole := total(settings, unanswered)).over_limit:
            return
        streams = streams_in(settings, unanswered)
        if cause := next((stream for stream in streams if self._explains(stream, whole)), None):
            target = holds.Target(cause.scope, cause.name, tenant)
        else:
            target = holds.Target("tenant", tenant)
        reason = f"The tenant's mail had {whole.describe()} in the last {window}."
        if holds.pause(db, *target, reason=reason):
            entry = activity.begin(db, "automatic pausing", "Pause dispatch")
            activity.conclude(db, entry, f"Paused {target.describe()}. {reason}")
            log.warning("paused_automatically", tenant=tenant, scope=target.scope, reason=reason)

    def _explains(self, stream: Stream, whole: Rates) -> bool:
        allowed = self._settings.auto_pause_tags
        if stream.scope == "tag" and allowed and stream.name.partition("=")[0] not in allowed:
            return False
        if "bounces" in whole.over_limit:
            return stream.rates.bounced >= _LEAST_SHARE * whole.bounced
        return stream.rates.complained >= max(2, _LEAST_SHARE * whole.complained)
