"""What journeys share, which is partials and the tenants' senders, and what they then render."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Self

from sendtrail.domain.journeys.fields import Sender
from sendtrail.domain.journeys.joining import Body, Joiner
from sendtrail.domain.journeys.journey import Journey, Step, Translation
from sendtrail.domain.journeys.locales import fallbacks
from sendtrail.domain.journeys.partials import Partial, select_partials
from sendtrail.domain.journeys.rendering import check_within_bounds
from sendtrail.domain.journeys.senders import mailbox_templates
from sendtrail.domain.journeys.templates import Parts
from sendtrail.domain.journeys.tenant_senders import select_senders
from sendtrail.domain.tenants.reach import Reach
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database

_BODIES: tuple[Body, ...] = ("html", "text")
_MOST_JOINED = 1024  # variants of journeys that are kept joined

type _Variant = tuple[str, str | None, str | None]  # a journey's id, a tenant and a locale


class Library:
    def __init__(
        self, partials: Iterable[Partial] = (), senders: Mapping[str, Sender] | None = None
    ) -> None:
        self.senders = senders or {}
        self._partials: dict[str | None, dict[str, Partial]] = defaultdict(dict, {None: {}})
        self._locales: dict[str | None, set[str]] = defaultdict(set)
        for each in partials:
            self._partials[each.tenant][each.id] = each
            self._locales[each.tenant].update(each.locales or ())
        self._joined: dict[_Variant, tuple[Journey, list[Parts]]] = {}

    @classmethod
    def read(cls, db: Database, reach: Reach) -> Self:
        return cls((s.partial for s in select_partials(db, reach)), select_senders(db, reach))

    def sender_for(self, journey: Journey, tenant: str | None) -> tuple[str | None, str | None]:
        """Return `from` and `reply_to`. What is said of the one tenant comes first."""
        if listed := journey.senders.get(tenant or ""):
            return listed.address, listed.reply_to
        if not (usual := self.senders.get(tenant or "")):
            return journey.address, journey.reply_to
        if journey.tenant:
            return journey.address or usual.address, journey.reply_to or usual.reply_to
        return usual.address, usual.reply_to or journey.reply_to

    def templates_for(
        self, journey: Journey, tenant: str | None, locale: str | None = None
    ) -> list[Parts]:
        """Return those of `from` and `reply_to`, and then those of each step."""
        address, reply_to = self.sender_for(journey, tenant)
        headers = mailbox_templates("from", address) | mailbox_templates("reply_to", reply_to)
        # Requests that would get the same text share it.
        tenant = tenant if tenant in self._partials else None
        known = self.locales_of(journey, tenant) if locale else ()
        locale = next((tag for tag in fallbacks(locale) if tag in known), None)
        joined = self._joined.get(variant := (journey.id, tenant, locale))
        if not joined or joined[0] is not journey:
            if len(self._joined) >= _MOST_JOINED:
                del self._joined[next(iter(self._joined))]
            steps = enumerate(journey.steps, 1)
            joined = journey, [self._join(journey, *step, tenant, locale) for step in steps]
            self._joined[variant] = joined
        return [headers, *joined[1]]

    def locales_of(self, journey: Journey, tenant: str | None) -> frozenset[str]:
        return journey.locales.union(self._locales[None], self._locales.get(tenant, ()))

    def variants(self, journey: Journey, tenant: str | None) -> Iterator[list[Parts]]:
        """Yield its templates in every locale, or refuse if a partial does not fit."""
        for locale in (None, *sorted(self.locales_of(journey, tenant))):
            yield self.templates_for(journey, tenant, locale)

    def fault_of(self, journey: Journey, tenant: str | None) -> str | None:
        """Say why its layouts and partials cannot be joined, if they cannot."""
        try:
            list(self.variants(journey, tenant))
        except RefusedError as refusal:
            return str(refusal)
        return None

    def tenants_with_partials(self) -> list[str]:
        return sorted(filter(None, self._partials))

    def variables(self, journey: Journey) -> list[str]:
        names = set[str]()
        with suppress(ValueError, RefusedError):  # One that is at fault must still be listed.
            variants = [
                *self.variants(journey, journey.tenant),
                *(self.templates_for(journey, tenant)[:1] for tenant in journey.senders),
            ]
            for part, source in {i for each in variants for parts in each for i in parts.items()}:
                names |= check_within_bounds(part, source)
        return sorted(names)

    def _join(
        self, journey: Journey, number: int, step: Step, tenant: str | None, locale: str | None
    ) -> Parts:
        tags, translations = fallbacks(locale), step.locales or {}
        joiner = partial(Joiner, partial(self._find, tenant), tags)
        candidates: dict[str, Step | Translation] = {
            **{f"step {number} ({tag})": translations[tag] for tag in tags if tag in translations},
            f"step {number}": step,
        }
        origin, subject = next((o, c.subject) for o, c in candidates.items() if c.subject)
        parts: Parts = {"subject": joiner("text", f"{origin} subject").join(subject, None)}
        # Both bodies come from one place, so that they are in one language.
        origin, bodies = next((o, c) for o, c in candidates.items() if c.has_a_body)
        for body in _BODIES:
            if source := getattr(bodies, body):
                parts[body] = joiner(body, f"{origin} {body}").join(source, journey.layout_of(step))
        return parts

    def _find(self, tenant: str | None, name: str) -> Partial | None:
        return self._partials[tenant].get(name) or self._partials[None].get(name)
