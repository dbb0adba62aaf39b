"""How full the disks under Kafka and Postgres are, where this process can see them."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sendtrail.errors import SendtrailError
from sendtrail.infra.database import parse_url
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import is_loopback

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
        with suppress(OSError, SendtrailError):
            if path := _local_folder(settings, store) or settings.disk_path:
                usage = shutil.disk_usage(path)
                # Blocks that are reserved for root count as neither used nor free, as in `df`.
                disks[store] = Disk(path, path.stat().st_dev, usage.used + usage.free, usage.free)
    return disks


def _local_folder(settings: Settings, store: str) -> Path | None:
    """Return where `up` keeps the store's data, unless the settings name a server elsewhere."""
    if store == "kafka":
        host = settings.kafka.get("bootstrap.servers", "").rpartition(":")[0]
    else:
        host = parse_url(settings.database_url).get("host", "") if settings.database_url else ""
    folder = (settings.stack_dir or settings.data_dir / settings.mode) / store
    return folder if is_loopback(host) and folder.exists() else None
