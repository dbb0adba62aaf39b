"""The one broker and database that all workers of a test run share."""

import fcntl
import hashlib
import json
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo

from sendtrail.infra.migrations import MIGRATIONS, migrate
from sendtrail.infra.settings import Settings
from sendtrail.local.servers import install, start_servers
from sendtrail.local.supervisor import Supervisor, read_roster, stop_leftovers
from tests.support.ports import free_ports

FOLDER = "TEST_SERVERS"


@contextmanager
def _locked(folder):
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ensure_servers(folder):
    """Start them, unless another worker has. Return the settings that reach them."""
    saved = folder / "variables.json"
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        roster = read_roster(folder)
        if not (roster and all(process.is_running() for process in roster.processes)):
            stop_leftovers(folder)
            install(assume_yes=False)
            variables = start_servers(Supervisor(folder), folder, free_ports())
            saved.write_text(json.dumps(variables))
            # Dropping a database waits for a checkpoint, and no test cuts this server's power.
            on_server(variables, "ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()")
        return json.loads(saved.read_text())


def on_server(servers, *statements):
    with psycopg.connect(servers["SENDTRAIL_DATABASE_URL"], autocommit=True) as db:
        for statement in statements:
            db.execute(statement)


def ensure_template(servers):
    """Return the name of a database that has today's migrations."""
    scripts = b"".join(s.name.encode() + s.read_bytes() for s in sorted(MIGRATIONS.glob("[0-9]*")))
    name, url = f"template_{hashlib.sha256(scripts).hexdigest()[:12]}", "SENDTRAIL_DATABASE_URL"
    with psycopg.connect(servers[url], autocommit=True) as db:
        db.execute("SELECT pg_advisory_lock(1)")
        if not db.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            db.execute("DROP DATABASE IF EXISTS draft")
            db.execute("CREATE DATABASE draft")
            migrate(Settings.parse({url: make_conninfo(servers[url], dbname="draft")}))
            db.execute(f"ALTER DATABASE draft RENAME TO {name}")
    return name
