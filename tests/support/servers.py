"""The one broker and database that all workers of a test run share."""

import fcntl
import hashlib
import hmac
import json
import os
from base64 import b64encode
from contextlib import contextmanager
from unittest.mock import patch

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from sendtrail.infra.migrations import MIGRATIONS, migrate
from sendtrail.infra.settings import Settings
from sendtrail.local.servers import install, start_servers
from sendtrail.local.supervisor import Supervisor, read_roster, stop_leftovers
from tests.support.brokers import SharedKafka
from tests.support.ports import free_ports

FOLDER = "TEST_SERVERS"
_UNNEEDED = ("fsync", "full_page_writes")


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
            with patch("sendtrail.local.servers.LocalKafka", SharedKafka):
                variables = start_servers(Supervisor(folder), folder, free_ports())
            saved.write_text(json.dumps(variables))
            # Dropping a database waits for a checkpoint, and no test cuts this server's power.
            on_server(variables, *(f"ALTER SYSTEM SET {s} = off" for s in _UNNEEDED))
            on_server(variables, "SELECT pg_reload_conf()", _cheap_password(variables))
        return json.loads(saved.read_text())


def _cheap_password(servers):
    """Keep the password, with one round of hashing in place of 4,096 at every connection."""
    password = conninfo_to_dict(servers["SENDTRAIL_DATABASE_URL"])["password"]
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt := os.urandom(16), 1)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (b64encode(part).decode() for part in (salt, hashlib.sha256(client).digest(), server))
    return "ALTER ROLE CURRENT_USER PASSWORD 'SCRAM-SHA-256$1:{}${}:{}'".format(*parts)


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
