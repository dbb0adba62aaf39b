from datetime import datetime

from msgspec.structs import replace
from prometheus_client import REGISTRY, Counter

from sendtrail.domain.archive import counts, retention, store
from sendtrail.domain.events.model import Event, read_if_readable
from sendtrail.domain.routing import merges, tenant_assignments
from sendtrail.domain.routing.rules import DefaultTenantSetting, RuleBook
from sendtrail.infra.consuming.stage import Batch, Stage
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.running import run_stages
from sendtrail.infra.settings import Settings
from sendtrail_archiver.reputation import Offenders

_FILL_LIMIT = 5000
_RECORDS = Counter("sendtrail_archiver_records", "Raw records, by what became of them.", ["result"])
_ARCHIVED, _DUPLICATE = _RECORDS.labels("archived"), _RECORDS.labels("duplicate")
_EMAILS = Counter("sendtrail_archiver_email_events", "New events of these types.", ["type"])
_EMAILS_BY_TYPE = {
    name: _EMAILS.labels(name)
    for name in ("email.sent", "email.delivered", "email.bounced", "email.complained")
}


class Archiver(Stage):
    name = "archiver"

    def __init__(self, settings: Settings) -> None:
        self._rules = RuleBook(settings.tenant_tag)
        self._retention = settings.archive_retention
        self._fold_counts, self._prune_counts = (
            PeriodicTask(counts.fold, 10),
            PeriodicTask(counts.prune, 600),
        )
        self._prune_activity = PeriodicTask(retention.prune_activity, 600)
        self._default_tenant = DefaultTenantSetting(settings.default_tenant)
        self._restart_merges = PeriodicTask(merges.restart_for_late_events, 5)
        self.offenders = Offenders(settings)
        self._judge_tenants = PeriodicTask(self.offenders.measure, 15)

    def start(self, db: Database) -> None:
        self._default_tenant.store(db)

    def handle(self, batch: Batch, db: Database) -> None:
        raws = batch.first_copies()
        with batch.committing(db):
            rules = self._rules.current(db)
            # COPY is the fastest way in but cannot skip a conflict, hence the look-up. Should a
            # replica get in between, the primary key fails the batch and it is read again.
            known = store.already_archived(db, [raw.event_id for raw in raws])
            unknown = [raw for raw in raws if raw.event_id not in known]
            # Read as they are stored, so that Postgres works meanwhile and few are held as parsed.
            tally = counts.Tally()
            new = (tally.note(read_if_readable(raw, rules.tenancy)) for raw in unknown)
            if rules.last_erasure:
                store.add(db, retention.keep_erased_out(db, list(new), rules.last_erasure))
            else:
                store.add(db, new)
            tally.store(db)
            tally.correct_earlier(db, [raw.event_id for raw in unknown])
        for event_type, counter in _EMAILS_BY_TYPE.items():
            counter.inc(tally.fresh_types.count(event_type))
        _ARCHIVED.inc(len(unknown))
        _DUPLICATE.inc(len(batch.events) - len(unknown))

    def upkeep(self, db: Database, watermark: datetime) -> None:
        with transaction(db):
            if found := tenant_assignments.take_archived(db, _FILL_LIMIT):
                filled = store.read_back(db, store.fill_tenants(db, found))
                counts.add(db, events := [event for event in filled if isinstance(event, Event)])
                counts.add(db, (replace(event, tenant=None) for event in events), sign=-1)
        self._restart_merges(db)
        self._fold_counts(db)
        self._prune_counts(db)
        self._judge_tenants(db)
        if self._retention:
            retention.prune(db, watermark, self._retention)
            self._prune_activity(db, watermark, self._retention)


def run(settings: Settings) -> None:
    archiver = Archiver(settings)
    REGISTRY.register(archiver.offenders)
    run_stages(settings, archiver)
