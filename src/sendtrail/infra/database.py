"""Connections to Postgres. They keep no session state, so that a pooler can sit in between."""

import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, cast

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from pydantic import SecretStr

from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.environment import stack_hint
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings

type Database = psycopg.Connection[tuple[Any, ...]]
type Row = dict[str, Any]

# The connection is lost, or was ended while we were frozen. A new one may work.
DISCONNECTS = (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout)

_DEFAULTS = {
    "application_name": "sendtrail",
    "connect_timeout": 5,
    # A server that vanished is noticed within half a minute, not after the system's two hours.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}


def parse_url(url: SecretStr) -> dict[str, Any]:
    try:
        return conninfo_to_dict(url.get_secret_value())
    except psycopg.ProgrammingError:
        # libpq's own message quotes the URL, password and all.
        raise SendtrailError(
            "SENDTRAIL_DATABASE_URL is not of the form postgresql://user:password@host:port/name"
        ) from None


def connection_arguments(settings: Settings) -> dict[str, Any]:
    if not settings.database_url:
        raise SendtrailError(
            "No database is configured. Set SENDTRAIL_DATABASE_URL, "
            f"or start the local stack:\n  {command('up', data_dir=settings.data_dir)}"
        )
    required = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
    return {**_DEFAULTS, **parse_url(settings.database_url), **required}


def connect(settings: Settings) -> Database:
    try:
        return psycopg.connect(**connection_arguments(settings))
    except psycopg.OperationalError as error:
        cause = str(error).splitlines()[0]
        raise SendtrailError(f"Postgres: {cause}{stack_hint(settings)}") from None


@contextmanager
def transaction(db: Database, *, durable: bool = False) -> Iterator[None]:
    """Run a service's transaction.

    If the process freezes inside it, the server ends it, so that its locks hold up no replica.
    Services reach rows by index only; a table that grows faster than its statistics would
    otherwise tempt the planner to scan it for every batch. A durable one reaches the disk
    before it returns, whatever the server's default.
    """
    with db.transaction():
        db.execute(
            "SET LOCAL idle_in_transaction_session_timeout = '15s';"
            "SET LOCAL enable_seqscan = off; SET LOCAL jit = off;"
            + ("SET LOCAL synchronous_commit = on" if durable else "")
        )
        yield


@contextmanager
def time_limit(db: Database, seconds: float) -> Iterator[None]:
    """Cancel the connection's queries once the time is up.

    The server's `statement_timeout` would be session state, or hold for only one transaction.
    """
    finished, expired = threading.Event(), threading.Event()

    def watch() -> None:
        wait = seconds
        while not finished.wait(wait):
            expired.set()
            with suppress(psycopg.Error):
                db.cancel_safe(timeout=5)
            wait = 0.5

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    except psycopg.errors.QueryCanceled:
        if not expired.is_set():
            raise
        advice = "Narrow it down, such as by time or tenant, or try again."
        raise RefusedError("timeout", f"That took over {seconds:g} s. {advice}") from None
    finally:
        finished.set()
        watcher.join()  # A late cancellation must not hit the connection's next user.


def database_time(db: Database) -> datetime:
    [[now]] = db.execute("SELECT clock_timestamp()")
    return cast(datetime, now)


def advisory_lock(db: Database, purpose: str, *, shared: bool = False) -> None:
    """Wait for the lock of this name, and hold it until the transaction ends."""
    lock = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    db.execute(f"SELECT {lock}(hashtext(%s))", [f"sendtrail.{purpose}"])


def try_advisory_lock(db: Database, purpose: str, *, shared: bool = False) -> bool:
    """Take the lock, unless that would mean waiting."""
    lock = "pg_try_advisory_xact_lock_shared" if shared else "pg_try_advisory_xact_lock"
    [[taken]] = db.execute(f"SELECT {lock}(hashtext(%s))", [f"sendtrail.{purpose}"])
    return bool(taken)


def delete_oldest(db: Database, table: str, received_before: datetime, most: int = 20_000) -> None:
    """Delete a bounded number of a table's rows by their `received_at`."""
    statement = sql.SQL("""
        DELETE FROM {table} WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM {table} WHERE received_at < %s
            ORDER BY received_at LIMIT %s FOR UPDATE SKIP LOCKED))
    """).format(table=sql.Identifier("sendtrail", table))
    with transaction(db):
        db.execute(statement, [received_before, most])


def fill_in_matching(
    query: str, conditions: Mapping[str, object]
) -> tuple[sql.Composed, list[object]]:
    """Put the conditions that have a value in place of `{matching}`. Return the values too.

    A condition with several placeholders takes a tuple.
    """
    given = {condition: value for condition, value in conditions.items() if value is not None}
    matching = sql.SQL(" AND ").join(sql.SQL(condition) for condition in given or ["true"])
    return sql.SQL(query).format(matching=matching), [
        part
        for value in given.values()
        for part in (value if isinstance(value, tuple) else [value])
    ]


def select_matching(
    db: Database, query: str, conditions: Mapping[str, object], limit: int | None
) -> Generator[Row]:
    """Stream the rows that meet the conditions."""
    statement, values = fill_in_matching(query + " LIMIT %s", conditions)
    with db.transaction(), db.cursor("matching", row_factory=dict_row, binary=True) as cursor:
        db.execute("SET LOCAL TimeZone = 'UTC'; SET LOCAL jit = off")
        cursor.itersize = 1000
        yield from cursor.execute(statement, [*values, limit])
