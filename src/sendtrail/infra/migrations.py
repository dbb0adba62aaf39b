"""Versioned changes to the database: the numbered files, applied once each, in order.

The services of the version before go on working meanwhile. A file's ending says how it is run:

- `.sql` is one transaction. It gives way to the services rather than wait long for a lock.
- `.concurrent.sql` is run statement by statement with no transaction, as `CONCURRENTLY` needs.
- `.py` has a function `migrate(db)`, which changes stored rows in short transactions of its own.

An interrupted file of the last two kinds is run again from its start.
"""

import re
import runpy
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from psycopg import IsolationLevel
from psycopg.errors import DeadlockDetected, LockNotAvailable

import sendtrail_schemas
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database, connect, try_advisory_lock
from sendtrail.infra.installation import stamp
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings

MIGRATIONS = Path(sendtrail_schemas.__file__).with_name("migrations")
_LOCK_TIMEOUT = "500ms"  # Queries of the services queue behind a migration that waits for a lock.


def migrate(settings: Settings, folder: Path = MIGRATIONS, patience: float = 300) -> list[str]:
    """Apply what is missing and return the names. Safe to run again, or from several places."""
    with connect(settings) as db, _migration_lock(settings):
        encoding = db.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            raise SendtrailError(f"The database's encoding is {encoding}; Sendtrail needs UTF8.")
        if not _has_ledger(db):
            _create_ledger(db)
        pending = pending_migrations(db, folder)
        for version, script in pending.items():
            with _applying(db, script, patience):
                query = "INSERT INTO sendtrail.migrations VALUES (%s, %s)"
                db.execute(query, [version, script.name])
                # No service may find the tables without the stamp.
                stamp(db, settings.mode, settings.format)
    return [script.name for script in pending.values()]


def connect_migrated(settings: Settings) -> Database:
    db = connect(settings)
    require_migrated(db, settings)
    return db


def require_migrated(db: Database, settings: Settings) -> None:
    if pending_migrations(db):
        db.close()
        init = command("init", data_dir=settings.data_dir)
        raise SendtrailError(f"The database is not set up for this version. Run:\n  {init}")


def pending_migrations(db: Database, folder: Path = MIGRATIONS) -> dict[int, Path]:
    ledger = db.execute("SELECT version FROM sendtrail.migrations") if _has_ledger(db) else ()
    applied = {version for (version,) in ledger}
    scripts = {int(script.name.partition("_")[0]): script for script in folder.glob("[0-9]*")}
    return {version: scripts[version] for version in sorted(scripts.keys() - applied)}


@contextmanager
def _migration_lock(settings: Settings) -> Iterator[None]:
    """Hold the lock in a transaction on a connection of its own, which works behind a pooler.

    A concurrent index build waits for every transaction that has an older snapshot. So the holder
    keeps none, and those who want the lock ask again in a new transaction each time.
    """
    with connect(settings) as db:
        db.isolation_level = IsolationLevel.READ_COMMITTED
        while True:
            with db.transaction():
                if try_advisory_lock(db, "migrate"):
                    # This also closes the last query's portal, which has a snapshot.
                    db.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                    yield
                    return
            time.sleep(0.1)


@contextmanager
def _applying(db: Database, script: Path, patience: float) -> Iterator[None]:
    """Run the file, and yield in the transaction that is to record it."""
    if script.suffix == ".py":
        runpy.run_path(str(script))["migrate"](db)
    elif script.name.endswith(".concurrent.sql"):
        for statement in script.read_bytes().split(b";\n"):
            db.execute(statement)
    with db.transaction():
        if script.suffixes == [".sql"]:
            _execute_giving_way(db, script, patience)
        yield


def _execute_giving_way(db: Database, script: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        # Going back to the savepoint releases the locks that the file had got.
        with suppress(LockNotAvailable, DeadlockDetected), db.transaction():
            _stop_autovacuum(db, re.findall(r"ALTER TABLE (sendtrail\.\w+)", script.read_text()))
            db.execute(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'")
            db.execute(script.read_bytes())
            return
        time.sleep(1)
    raise SendtrailError(
        f"The migration {script.name} waited {patience:.0f} s for a table that is in use, "
        "as by a backup or a long query. It has changed nothing. Run `init` again when that ends."
    )


def _stop_autovacuum(db: Database, tables: list[str]) -> None:
    """It yields only to one who has waited a second. No service queues behind this kind of lock."""
    db.execute("SET LOCAL lock_timeout = '5s'")
    for table in tables:
        if db.execute("SELECT WHERE to_regclass(%s) IS NOT NULL", [table]).rowcount:
            db.execute(f"LOCK {table} IN SHARE UPDATE EXCLUSIVE MODE")


def _has_ledger(db: Database) -> bool:
    query = "SELECT FROM pg_tables WHERE schemaname = 'sendtrail' AND tablename = 'migrations'"
    return db.execute(query).rowcount > 0


def _create_ledger(db: Database) -> None:
    # IF NOT EXISTS would need the right to create schemas even where ours was made for us.
    if not db.execute("SELECT FROM pg_namespace WHERE nspname = 'sendtrail'").rowcount:
        db.execute("CREATE SCHEMA sendtrail")
    db.execute("""
        CREATE TABLE sendtrail.migrations (
            version    integer PRIMARY KEY,
            name       text NOT NULL,
            applied_at timestamptz NOT NULL DEFAULT now()
        )
    """)
