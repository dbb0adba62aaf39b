from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from prometheus_client import Gauge

from sendtrail.domain.erasure.store import erased_among
from sendtrail.domain.events.model import Event, UnreadableError, read_event
from sendtrail.domain.gaps import store
from sendtrail.domain.gaps.deliveries import Delivery, deliveries_in
from sendtrail.domain.gaps.merging import move_deliveries
from sendtrail.domain.routing import merges
from sendtrail.domain.routing.rules import DefaultTenantSetting, RuleBook
from sendtrail.domain.tenants.tenancy import Tenancy, follow_merges
from sendtrail.infra.consuming.stage import Batch, Stage
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.running import run_stages
from sendtrail.infra.settings import Settings

_OPEN = Gauge("sendtrail_gaps_open", "Gaps that are open at the watermark.", ["kind"])
_LONGEST = Gauge("sendtrail_gaps_longest_open_seconds", "How long the oldest is open.", ["kind"])
_SLO = Gauge("sendtrail_gap_slo_seconds", "How long a send may go without an outcome.")


class GapMonitor(Stage):
    name = "gap-monitor"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rules = RuleBook(settings.tenant_tag)
        self._default_tenant = DefaultTenantSetting(settings.default_tenant)
        # Our own sends can go on naming a merged tenant.
        self._follow_merges = PeriodicTask(lambda db: move_deliveries(db, merges.targets(db)), 5)
        _SLO.set(settings.gap_slo.total_seconds())
        for kind in get_args(store.Kind):
            _OPEN.labels(kind)
            _LONGEST.labels(kind)

    def start(self, db: Database) -> None:
        self._default_tenant.store(db)
        store.set_slo(db, self._settings.gap_slo)

    def handle(self, batch: Batch, db: Database) -> None:
        with batch.committing(db):
            rules = self._rules.current(db)
            deliveries = deliveries_in(_readable(batch, rules.tenancy))
            if merged := rules.tenancy.merges:  # whenever received: a merge does not wait for us
                for delivery in deliveries:
                    delivery.tenant = delivery.tenant and follow_merges(merged, delivery.tenant)
            if rules.last_erasure:
                deliveries = _without_erased(db, deliveries, rules.last_erasure)
            store.record(db, deliveries)

    def upkeep(self, db: Database, watermark: datetime) -> None:
        store.note_own_sends(db)
        self._follow_merges(db)
        store.tidy(db)
        for kind, (count, longest) in store.survey_gaps(db).items():
            _OPEN.labels(kind).set(count)
            _LONGEST.labels(kind).set(longest.total_seconds())


def _readable(batch: Batch, tenancy: Tenancy) -> Iterator[Event]:
    for raw in batch.events:
        try:
            yield read_event(raw, tenancy)
        except UnreadableError:
            continue


def _without_erased(db: Database, deliveries: list[Delivery], last: datetime) -> list[Delivery]:
    erased = erased_among(db, (d.recipient for d in deliveries if d.email_created_at <= last))
    return [d for d in deliveries if not (at := erased.get(d.recipient)) or d.email_created_at > at]


def run(settings: Settings) -> None:
    run_stages(settings, GapMonitor(settings))
