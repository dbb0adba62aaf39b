from collections.abc import Iterator
from contextlib import contextmanager

from sendtrail.infra.database import Database
from sendtrail.infra.environment import load_settings
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Settings


@contextmanager
def connected() -> Iterator[tuple["Database", "Settings"]]:
    """Load the settings and connect to the installation's database."""
    settings = load_settings()
    with connect_migrated(settings) as db:
        yield db, settings
