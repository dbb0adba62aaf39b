"""The stamp that says whether an installation is live or a sandbox, and since when."""

from dataclasses import dataclass
from datetime import datetime

from sendtrail.infra.database import Database
from sendtrail.infra.settings import Format, Mode


@dataclass(frozen=True)
class Installation:
    mode: Mode
    installed_at: datetime
    format: Format  # the unrouted topic's


def stamp(db: Database, mode: Mode, format: Format) -> None:
    """Stamp a new installation. A stamp never changes."""
    db.execute(
        "INSERT INTO sendtrail.installation (mode, format) VALUES (%s, %s) ON CONFLICT DO NOTHING",
        [mode, format],
    )


def read_installation(db: Database) -> Installation:
    [row] = db.execute("SELECT mode, installed_at, format FROM sendtrail.installation")
    return Installation(*row)
