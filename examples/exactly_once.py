"""Count each type of event in a database, exactly once, however often an event comes.

    sendtrail tenants add acme --json > acme.json
    python exactly_once.py acme.json counts.db

An event comes again after a crash between the handler and the storing of its offset, and in a
replay. So the handler records the event's id in the same transaction as its effect. Either both
are there or neither is. The same works in any database with a unique index.
"""

import json
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

import sendtrail

handover = json.loads(Path(sys.argv[1]).read_text())
db = sqlite3.connect(sys.argv[2])
db.executescript("""
    CREATE TABLE IF NOT EXISTS handled (event_id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS counts (type TEXT PRIMARY KEY, events INTEGER NOT NULL);
""")


def count(event: sendtrail.Event) -> None:
    with db:
        noted = db.execute(
            "INSERT INTO handled VALUES (?) ON CONFLICT DO NOTHING", [event.event_id]
        )
        if noted.rowcount:
            db.execute(
                "INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET events = events + 1",
                [event.type],
            )
    print(event.event_id, event.type, "counted" if noted.rowcount else "seen before")


with suppress(KeyboardInterrupt):
    sendtrail.subscribe(count, topic=handover["topic"], kafka=handover["kafka"], on_failure="retry")
