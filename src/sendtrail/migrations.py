"""Versioned changes to the database: the numbered SQL files, applied once each, in order."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from sendtrail.database import Database, connect, take_turn
from sendtrail.errors import SendtrailError
from sendtrail.invocation import command
from sendtrail.settings import Settings


def migrate(db: Database) -> list[str]:
    """Apply what is missing, all or nothing, and return the names. Safe to run at once."""
    encoding = db.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise SendtrailError(f"The database's encoding is {encoding}; Sendtrail needs UTF8.")
    with db.transaction():
        take_turn(db, "migrate")
        if not _has_ledger(db):
            _create_ledger(db)
        pending = pending_migrations(db)
        for version, script in pending.items():
            db.execute(script.read_bytes())
            db.execute("INSERT INTO sendtrail.migrations VALUES (%s, %s)", [version, script.name])
    return [script.name for script in pending.values()]


def connect_migrated(settings: Settings) -> Database:
    db = connect(settings)
    if pending_migrations(db):
        db.close()
        init = command("init", data_dir=settings.data_dir)
        raise SendtrailError(f"The database is not set up for this version. Run:\n  {init}")
    return db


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


def pending_migrations(db: Database) -> dict[int, Traversable]:
    ledger = db.execute("SELECT version FROM sendtrail.migrations") if _has_ledger(db) else ()
    applied = {version for (version,) in ledger}
    scripts = {
        int(script.name.partition("_")[0]): script
        for script in files("sendtrail_schemas").joinpath("migrations").iterdir()
        if script.name.endswith(".sql")
    }
    return {version: scripts[version] for version in sorted(scripts.keys() - applied)}
