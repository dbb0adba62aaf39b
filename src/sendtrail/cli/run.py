import importlib
from typing import Annotated, Literal

import structlog
import typer

from sendtrail.errors import SendtrailError
from sendtrail.infra.environment import load_settings
from sendtrail.infra.logs import configure_logs
from sendtrail.infra.memory import share_one_heap


def run(
    service: Annotated[
        Literal[
            "gateway",
            "archiver",
            "router",
            "gap-monitor",
            "reconciler",
            "sender",
            "pusher",
            "console",
        ],
        typer.Argument(),
    ],
) -> None:
    """Run one service until SIGTERM or Ctrl-C."""
    configure_logs(service)
    try:
        settings = load_settings()
        share_one_heap()
        # By name, so that no process carries another service's libraries.
        importlib.import_module(f"sendtrail_{service.replace('-', '_')}.service").run(settings)
    except Exception as error:
        surprise = not isinstance(error, SendtrailError)
        structlog.get_logger().critical("cannot_run", error=str(error), exc_info=surprise)
        raise typer.Exit(1) from None
