"""The time zone in which a person sees times."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from sendtrail.errors import RefusedError
from sendtrail_console.context import RequestContext


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def find(typed: str) -> ZoneInfo | None:
    name = typed and _names().get(typed.lower().replace(" ", "_"))
    return ZoneInfo(name) if name else None


def chosen(context: RequestContext) -> ZoneInfo:
    if not (zone := find(typed := context.required("time_zone"))):
        message = f"{typed[:100]!r} is not a time zone such as Europe/Berlin or UTC."
        raise RefusedError("invalid_request", message, field="time_zone")
    return zone
