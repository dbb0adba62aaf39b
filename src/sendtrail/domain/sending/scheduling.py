"""Reading the time at which an email is to leave."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from zoneinfo import ZoneInfo

_FURTHEST = timedelta(days=30)  # as at Resend
_LATEST = timedelta(hours=1)  # A clock may be behind, or a job late. Beyond this it is a mistake.
_UNITS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "hr": 3600}
_UNITS |= {"day": 86_400, "week": 604_800}
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ZONES = {"utc": 0, "gmt": 0, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6}
_ZONES |= {"pst": -8, "pdt": -7, "cet": 1, "cest": 2}
_REGIONS = {"et": "New_York", "ct": "Chicago", "mt": "Denver", "pt": "Los_Angeles"}

_AMOUNT = rf"(\d{{1,7}}(?:\.\d+)?|an?|one) ?({'|'.join(_UNITS)})s?"
_AMOUNTS = rf"{_AMOUNT}(?:,? (?:and )?{_AMOUNT})*"
_RELATIVE = re.compile(rf"in {_AMOUNTS}|{_AMOUNTS} from now")
_ON_A_DAY = re.compile(
    rf"(?P<day>today|tomorrow|{'|'.join(_DAYS)})(?:,?(?: at)? "
    r"(?P<hour>\d\d?)(?=:| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?(?: (?P<zone>[\w/]+))?)?",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:", re.IGNORECASE)
_RFC_2822 = re.compile(r"(\w{3}, )?\d\d? \w{3} \d{4} \d\d:\d\d(:\d\d)? (GMT|UTC|[+-]\d{4})")


def due_time(text: str, now: datetime, field: str = "scheduled_at") -> datetime:
    """Return a time no earlier than now, or raise a ValueError. One with no zone is in UTC."""
    moment = None
    with suppress(ValueError, LookupError, OverflowError, OSError):
        moment = _parse(" ".join(text.split()), now) if len(text) <= 100 else None
    if not moment:
        raise ValueError(
            f"`{field}` must be a time such as 2030-08-05T11:52:00Z, "
            '"in 1 hour", "tomorrow at 9am" or "Friday at 3pm ET"'
        )
    if moment < now - _LATEST:
        raise ValueError(f"`{field}` is in the past")
    if moment > now + _FURTHEST:
        raise ValueError(f"`{field}` may be at most {_FURTHEST.days} days ahead")
    return max(moment, now)


def _parse(text: str, now: datetime) -> datetime | None:
    if _RELATIVE.fullmatch(text.lower()):
        amounts = re.findall(_AMOUNT, text.lower())
        seconds = sum((1 if n.isalpha() else float(n)) * _UNITS[unit] for n, unit in amounts)
        return now + timedelta(seconds=seconds)
    if said := _ON_A_DAY.fullmatch(text):
        return _on_a_day(said, now)
    if _ISO.match(text):
        moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
    elif _RFC_2822.fullmatch(text):
        moment = parsedate_to_datetime(text)
    else:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _on_a_day(said: re.Match[str], now: datetime) -> datetime | None:
    day, here = said["day"].lower(), now.astimezone(_zone(said["zone"] or "utc"))
    if said["hour"]:
        hour = int(said["hour"])
        if said["half"]:
            if not 1 <= hour <= 12:
                return None
            hour = hour % 12 + (12 if said["half"].lower() == "pm" else 0)
        moment = datetime.combine(here, time(hour, int(said["minute"] or 0)), here.tzinfo)
    elif day == "tomorrow":
        moment = here
    else:
        return None
    if day not in _DAYS:
        return moment + timedelta(days=day == "tomorrow")
    moment += timedelta(days=(_DAYS.index(day) - here.weekday()) % 7)
    return moment if moment > now else moment + timedelta(weeks=1)


def _zone(name: str) -> tzinfo:
    if name.lower() in _ZONES:
        return timezone(timedelta(hours=_ZONES[name.lower()]))
    if name.lower() in _REGIONS:
        return ZoneInfo(f"America/{_REGIONS[name.lower()]}")
    return ZoneInfo(name)
