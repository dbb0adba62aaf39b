"""Durations as people type them: `90s`, `15 min`, `1h30m`, `45 days`."""

import math
import re
from datetime import UTC, datetime, timedelta

_SPELLINGS = {
    timedelta(seconds=1): "s sec secs second seconds",
    timedelta(minutes=1): "m min mins minute minutes",
    timedelta(hours=1): "h hr hrs hour hours",
    timedelta(days=1): "d day days",
    timedelta(weeks=1): "w week weeks",
}
_UNITS = {name: unit for unit, names in _SPELLINGS.items() for name in names.split()}
_PART = r"([0-9]{1,8}(?:\.[0-9]+)?)\s*([a-zA-Z]+)\s*"
_LONGEST = timedelta(days=36500)


def parse_duration(text: str) -> timedelta:
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text.strip()) else []
    if any(unit == "M" for _, unit in parts):
        raise ValueError(f"{text!r} could mean minutes or months: write it with m or d")
    if not parts or any(unit.lower() not in _UNITS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration such as 90s, 15m, 2h or 45d")
    total = sum((float(count) * _UNITS[unit.lower()] for count, unit in parts), timedelta())
    if not timedelta() < total <= _LONGEST:
        raise ValueError(f"{text!r} must be more than zero and at most {_LONGEST.days}d")
    return total


def parse_time(text: str) -> datetime:
    """Read an ISO 8601 time, in UTC unless it says otherwise, or an age as a duration."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        try:
            return datetime.now(UTC) - parse_duration(text.removesuffix(" ago"))
        except ValueError:
            raise ValueError(
                f"{text!r} is neither a time such as 2027-01-31T14:00 nor an age such as 2h"
            ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def spell_duration(duration: timedelta) -> str:
    """Write a duration so that `parse_duration` reads it, rounded up to a second."""
    rest, parts = timedelta(seconds=math.ceil(duration.total_seconds())), []
    for unit in "dhms":
        count, rest = divmod(rest, _UNITS[unit])
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts) or "0s"
