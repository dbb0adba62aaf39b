from contextlib import closing

import pytest

from sendtrail.domain.recovery import on_demand
from sendtrail.domain.recovery.completeness import read_completeness
from sendtrail.domain.recovery.reconciler import Reconciler
from sendtrail.infra.database import connect, database_time
from tests.support.waiting import wait_for


class Driven:
    """A reconciler that moves only when the test says so."""

    def __init__(self, settings):
        self.db = connect(settings)
        self.reconciler = Reconciler(self.db, settings, follows_secret=True)

    def find(self):
        list(on_demand.find(self.db, self.reconciler, database_time(self.db)))
        on_demand.await_archiver(self.db)

    def run_until(self, condition):
        def turn():
            while self.reconciler.turn():
                pass
            return condition()

        wait_for(turn)

    def run_until_whole(self, events):
        last = max(event.created_at for event in events)
        self.run_until(lambda: (self.state().complete_until or last) > last)

    def state(self):
        return read_completeness(self.db)

    def close(self):
        self.reconciler.close()
        self.db.close()


@pytest.fixture
def driven(deployment, resend):
    """With the gateway and the archiver running, and an email that has arrived as it should."""
    deployment.start("gateway", "archiver")
    resend.emails(1)
    with closing(Driven(deployment.settings)) as reconciler:
        yield reconciler
