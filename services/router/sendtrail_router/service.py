from datetime import datetime
from typing import get_args

from prometheus_client import Counter

from sendtrail.consuming.loop import run_stage
from sendtrail.consuming.stage import Batch, Stage
from sendtrail.database import Database
from sendtrail.settings import Settings
from sendtrail_router import claims
from sendtrail_router.destinations import Destinations
from sendtrail_router.output import Output
from sendtrail_router.routing import Result, Routes

_RECORDS = Counter("sendtrail_router_records", "Raw records, by what became of them.", ["result"])
_BY_RESULT = {result: _RECORDS.labels(result) for result in (*get_args(Result), "duplicate")}


class Router(Stage):
    name = "router"
    gather_seconds = 0.05
    commits_offsets = True

    def __init__(self, settings: Settings) -> None:
        self._ttl = settings.dedupe_ttl
        self._destinations = Destinations(settings)
        self._routes = Routes(settings, self._destinations)
        self._output = Output(settings, on_refusal=self._destinations.note_refusal)

    def start(self, db: Database) -> None:
        self._destinations.checked.clear()  # One of them may be why a batch failed.
        self._output.open()

    def handle(self, batch: Batch, db: Database) -> None:
        # Three commits, in an order that is safe to die in: docs/design.md goes through the cases.
        claimed = claims.claim(db, batch, self._ttl)
        results = self._output.commit(self._routes.records_for(db, claimed), batch)
        batch.store_positions(db)

        _BY_RESULT["duplicate"].inc(len(batch.events) - len(claimed))
        for result, count in results.items():
            _BY_RESULT[result].inc(count)

    def upkeep(self, db: Database, watermark: datetime) -> None:
        # By the watermark, not the clock: a backlog may hold copies that a claim must still stop.
        claims.prune(db, watermark - self._ttl)


def run(settings: Settings) -> None:
    run_stage(Router(settings), settings)
