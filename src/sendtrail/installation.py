"""The stamp that says whether an installation is live or a sandbox, and since when."""

from dataclasses import dataclass
from datetime import datetime

from sendtrail.database import Database
from sendtrail.settings import Mode


@dataclass(frozen=True)
class Installation:
    mode: Mode
    installed_at: datetime


def stamp(db: Database, mode: Mode) -> None:
    """Stamp a new installation. A stamp never changes."""
    db.execute(
        "INSERT INTO sendtrail.installation (mode) VALUES (%s) ON CONFLICT DO NOTHING", [mode]
    )


def read_installation(db: Database) -> Installation:
    [row] = db.execute("SELECT mode, installed_at FROM sendtrail.installation")
    return Installation(*row)
