"""Templates, and how values are spelt in them. Everything is escaped."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from sendtrail.infra.durations import spell_duration
from sendtrail_console.context import url
from sendtrail_console.forms import in_words
from sendtrail_console.progress import is_under_way, stage_of

_TONES = {
    "good": "delivered opened clicked active live accepted running",
    "bad": "bounced complained failed unknown event_lost no_outcome dead revoked bounce complaint"
    " failing",
    "warn": "delivery_delayed delayed suppressed expired held no_sent mail_stuck unclear draft"
    " disabled",
    "info": "sent sending queued scheduled requested",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}


@pass_context
def _when(values: Context, moment: datetime) -> str:
    with suppress(OverflowError):
        moment = moment.astimezone(values["context"].zone if values["context"] else UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _ago(moment: datetime) -> str:
    age = datetime.now(UTC) - moment
    units = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=1))
    unit = next((unit for unit in units if abs(age) >= 2 * unit), timedelta(seconds=1))
    spelt = spell_duration(abs(age) - abs(age) % unit)
    return f"{spelt} ago" if age >= timedelta() else f"in {spelt}"


_ENVIRONMENT = Environment(
    loader=PackageLoader("sendtrail_console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.globals |= {"url": url, "context": None, "mode": None}
_ENVIRONMENT.globals |= {"portal": None, "unsent": None}
_ENVIRONMENT.globals["serial"] = count().__next__
_ENVIRONMENT.filters |= {
    "when": _when,
    "ago": _ago,
    "is_recent": lambda moment: datetime.now(UTC) - moment < timedelta(minutes=2),
    "in_words": in_words,
    "stage": stage_of,
    "is_under_way": is_under_way,
    "duration": spell_duration,
    "number": "{:,}".format,
    "tone": lambda word: _TONE_OF.get(word.removeprefix("email."), "plain"),
    "words": lambda word: word.removeprefix("email.").replace("_", " "),
}


def render(template: str, values: Mapping[str, object]) -> str:
    forms = getattr(values.get("context"), "forms", None)
    return _ENVIRONMENT.get_template(template).render(values, forms=forms)
