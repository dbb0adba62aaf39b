"""Bringing the router's state in Postgres back into line with what its topics hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sendtrail.database import Database, take_turn
from sendtrail.settings import Settings
from sendtrail_ops.repair.routing import RoutingRepair
from sendtrail_router import claims


@contextmanager
def repairing(db: Database, settings: Settings, since: datetime | None) -> Iterator[RoutingRepair]:
    """One transaction, for which the routers wait."""
    with db.transaction():
        db.execute("SET LOCAL statement_timeout = 0")
        db.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        take_turn(db, claims.TURN)
        yield RoutingRepair(db, settings, since)
