from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sendtrail.database import Database
    from sendtrail.settings import Settings


@contextmanager
def connected() -> Iterator[tuple["Database", "Settings"]]:
    """Load the settings and connect to the installation's database."""
    from sendtrail.environment import load_settings
    from sendtrail.migrations import connect_migrated

    settings = load_settings()
    with connect_migrated(settings) as db:
        yield db, settings
