"""The services, by name."""

import importlib

from sendtrail.infra.memory import share_one_heap
from sendtrail.infra.settings import Settings

PIPELINE = ("archiver", "router", "gap-monitor")
CONSUMERS = (*PIPELINE, "sender")
SERVICES = (*CONSUMERS, "gateway", "reconciler", "console")


def run_service(name: str, settings: Settings) -> None:
    share_one_heap()
    # Imported only now, so that no process carries another service's libraries.
    importlib.import_module(f"sendtrail_{name.replace('-', '_')}.service").run(settings)
