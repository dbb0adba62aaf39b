from datetime import UTC, datetime, timedelta

from sendtrail.domain.health.findings import Finding
from sendtrail.infra.durations import spell_duration

_NOTICEABLE_SKEW = timedelta(seconds=5)
_HARMFUL_SKEW = timedelta(seconds=30)


def compare_clock(whose: str, their_time: datetime) -> Finding:
    skew = abs(datetime.now(UTC) - their_time)
    if skew < _NOTICEABLE_SKEW:
        return Finding("clock", "ok", f"This machine's agrees with {whose}.")
    return Finding(
        "clock",
        "failed" if skew > _HARMFUL_SKEW else "warning",
        f"This machine's is {spell_duration(skew)} from {whose}. Deadlines are off by as much, "
        "and the gateway refuses webhooks that seem over five minutes old.",
        "Keep every machine's clock in time, as with: timedatectl set-ntp true",
    )
