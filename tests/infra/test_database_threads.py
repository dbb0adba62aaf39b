"""The web services' way to the database."""

import asyncio
import time

import pytest

from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from tests.support.waiting import wait_for


def backends(threads, count, seconds=0):
    def work(db):
        return db.execute("SELECT pg_backend_pid(), pg_sleep(%s)", [seconds]).fetchone()[0]

    async def run_all():
        calls = (threads.run(work) for _ in range(count))
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(run_all())


def test_it_refuses_quickly_while_the_database_is_away_and_is_back_at_once(deployment):
    threads = DatabaseThreads(deployment.settings, 4)
    assert len(set(backends(threads, 8, 0.1))) <= 4
    with deployment.database_away():
        began = time.monotonic()
        assert {type(answer) for answer in backends(threads, 20)} == {DatabaseAwayError}
        assert time.monotonic() - began < 3
    wait_for(lambda: {type(answer) for answer in backends(threads, 8)} == {int}, 2)


def test_an_outage_between_two_requests_fails_neither(deployment):
    threads = DatabaseThreads(deployment.settings)
    [before] = backends(threads, 1)
    deployment.sql("SELECT pg_terminate_backend(%s, 5000)", before)
    [after] = backends(threads, 1)
    assert isinstance(after, int)


def test_a_database_that_is_not_migrated_counts_as_away(deployment, caplog):
    deployment.sql("DELETE FROM sendtrail.migrations WHERE version = 1")
    with pytest.raises(DatabaseAwayError):
        asyncio.run(DatabaseThreads(deployment.settings).run(lambda db: None))
    assert "not set up for this version" in caplog.text
