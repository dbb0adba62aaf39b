"""Migrations run while the services work, and can be interrupted."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from sendtrail.errors import SendtrailError
from sendtrail.infra.database import connect
from sendtrail.infra.migrations import MIGRATIONS, migrate
from sendtrail.infra.settings import Settings
from sendtrail.local.credentials import load_credentials
from sendtrail.local.postgres import LocalPostgres
from sendtrail.local.supervisor import Supervisor
from tests.support.ports import free_ports
from tests.support.waiting import wait_for

INDEX = """
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.pauses_by_name;
CREATE UNIQUE INDEX CONCURRENTLY pauses_by_name ON sendtrail.pauses (name);
"""
PAUSE = "INSERT INTO sendtrail.pauses VALUES (%s, %s)"
VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = 'sendtrail.pauses_by_name'::regclass"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(MIGRATIONS, tmp_path / "migrations")


def await_blocked(deployment, statement):
    query = """
        SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE %s
    """
    wait_for(lambda: deployment.sql(query, f"%{statement}%"))


def write_within(deployment, seconds):
    with connect(deployment.settings) as db:
        db.execute(f"SET lock_timeout = '{seconds}s'")
        db.execute(PAUSE, ["tenant", "meanwhile"])


def test_writes_go_on_while_an_index_is_built_and_a_second_init_waits(deployment, folder):
    (folder / "9001_index.concurrent.sql").write_text(INDEX)
    with ThreadPoolExecutor() as pool, connect(deployment.settings) as batch:
        with batch.transaction():  # The build waits for it, and so lasts as long as we like.
            batch.execute(PAUSE, ["tenant", "before"])
            runs = [pool.submit(migrate, deployment.settings, folder) for _ in range(2)]
            await_blocked(deployment, "INDEX CONCURRENTLY")
            write_within(deployment, 5)
        assert sorted(run.result() for run in runs) == [[], ["9001_index.concurrent.sql"]]
    assert deployment.sql(VALID) == [(True,)]


def test_an_index_that_was_left_half_built_is_built_again(deployment, folder):
    (folder / "9001_index.concurrent.sql").write_text(INDEX)
    for scope in ("tenant", "journey"):
        deployment.sql(PAUSE, scope, "twice")
    with pytest.raises(psycopg.errors.UniqueViolation):
        migrate(deployment.settings, folder)
    assert deployment.sql(VALID) == [(False,)]
    deployment.sql("DELETE FROM sendtrail.pauses")
    assert migrate(deployment.settings, folder) == ["9001_index.concurrent.sql"]
    assert deployment.sql(VALID) == [(True,)]


def test_a_migration_that_waits_for_a_backup_holds_up_no_service(deployment, folder):
    (folder / "9001_column.sql").write_text("ALTER TABLE sendtrail.pauses ADD note text")
    with ThreadPoolExecutor() as pool, connect(deployment.settings) as backup:
        with backup.transaction():
            backup.execute("LOCK sendtrail.pauses IN ACCESS SHARE MODE")
            with pytest.raises(SendtrailError, match=r"9001_column\.sql waited .* in use"):
                migrate(deployment.settings, folder, patience=0.1)
            run = pool.submit(migrate, deployment.settings, folder)
            await_blocked(deployment, "ADD note")
            write_within(deployment, 5)
        assert run.result() == ["9001_column.sql"]
    assert deployment.sql("SELECT name, note FROM sendtrail.pauses") == [("meanwhile", None)]


@pytest.mark.slow
def test_a_long_autovacuum_gives_way_to_a_migration(folder, tmp_path):
    slow_vacuum = """
        CREATE TABLE sendtrail.large WITH (
            autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)
        AS SELECT generate_series(1, 200000)
    """
    vacuuming = "SELECT FROM pg_stat_activity WHERE query LIKE 'autovacuum:%sendtrail.large'"
    postgres = LocalPostgres(tmp_path, free_ports(), load_credentials(tmp_path))
    settings = Settings.parse({"SENDTRAIL_DATABASE_URL": postgres.url()})
    with closing(Supervisor(tmp_path)) as supervisor:
        supervisor.start(postgres.prepare())
        supervisor.wait_until(postgres.name, postgres.is_ready)
        migrate(settings)
        with connect(settings) as db:
            db.execute("ALTER SYSTEM SET autovacuum_naptime = 1")
            db.execute("SELECT pg_reload_conf()")
            db.execute(slow_vacuum)
            wait_for(lambda: db.execute(vacuuming).rowcount)
        (folder / "9001_column.sql").write_text("ALTER TABLE sendtrail.large ADD note text")
        assert migrate(settings, folder, patience=10) == ["9001_column.sql"]


def test_a_failed_migration_leaves_nothing_and_keeps_those_before_it(deployment, folder):
    step = f"def migrate(db):\n    db.execute({PAUSE!r}, ['tenant', 'by-python'])\n"
    (folder / "9001_rows.py").write_text(step)
    (folder / "9002_broken.sql").write_text("DELETE FROM sendtrail.pauses; SELECT 1 / 0")
    for _ in range(2):
        with pytest.raises(psycopg.errors.DivisionByZero):
            migrate(deployment.settings, folder)
    assert deployment.sql("SELECT name FROM sendtrail.pauses") == [("by-python",)]
    assert deployment.sql("SELECT max(version) FROM sendtrail.migrations") == [(9001,)]


def test_each_migration_has_a_number_of_its_own():
    numbers = sorted(int(script.name[:4]) for script in MIGRATIONS.glob("[0-9]*"))
    assert numbers == list(range(1, len(numbers) + 1))
