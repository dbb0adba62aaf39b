"""How full the disks under Kafka and Postgres are, where this process can see them."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sendtrail.settings import Settings

STORES = ("kafka", "postgres")


@dataclass(frozen=True)
class Disk:
    path: Path
    device: int
    size: int
    free: int


def measure_disks(settings: Settings) -> dict[str, Disk]:
    """Return each store's disk. One that cannot be seen is left out."""
    disks = {}
    for store in STORES:
        local = settings.stack_dir and settings.stack_dir / store
        with suppress(OSError):
            if path := local if local and local.exists() else settings.disk_path:
                usage = shutil.disk_usage(path)
                # Blocks that are reserved for root count as neither used nor free, as in `df`.
                disks[store] = Disk(path, path.stat().st_dev, usage.used + usage.free, usage.free)
    return disks
