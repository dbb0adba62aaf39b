"""The whole pipeline on this machine: starting it, and stopping it in order."""

import fcntl
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import get_args

import psycopg

from sendtrail.domain.health.services import PIPELINE, SERVICES
from sendtrail.domain.health.status import consumer_statuses
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import connect
from sendtrail.infra.environment import ENV_FILE, LAST_STARTED, REMEMBERED_FILE
from sendtrail.infra.settings import API_URL, WEBHOOK_SECRET, Mode, Settings
from sendtrail.local import probes
from sendtrail.local.credentials import load_credentials
from sendtrail.local.files import private_folder, write_private
from sendtrail.local.first_try import furnish_sandbox
from sendtrail.local.ports import HOST, Ports, choose_ports, is_listening
from sendtrail.local.process import Program
from sendtrail.local.servers import install, start_servers
from sendtrail.local.supervisor import Supervisor, stop_leftovers
from sendtrail.operations.init import initialise

STAND_IN = "stand-in"
# So that a newcomer need not wait to see a gap, or an event come back.
_SANDBOX_DEFAULTS = {
    "SENDTRAIL_GAP_SLO": "15s",
    "SENDTRAIL_RECONCILE_INTERVAL": "10s",
    "SENDTRAIL_RECONCILE_PATIENCE": "3s",
}
_CATCH_UP_SECONDS = 5.0
_REMEMBERED = ("SENDTRAIL_", API_URL)
# These say where one shell looks, or differ for each process, so they are not passed on as given.
_NOT_SHARED = (ENV_FILE, "SENDTRAIL_DATA_DIR", "SENDTRAIL_OPS_PORT", "SENDTRAIL_INSTANCE_ID")


@dataclass(frozen=True)
class Stack:
    settings: Settings
    ports: Ports
    supervisor: Supervisor


@contextmanager
def running_stack(
    variables: Mapping[str, str],
    port: int | None,
    *,
    assume_yes: bool,
    on_step: Callable[[str], None],
) -> Iterator[Stack]:
    """Start everything with the user's settings, wait until it is ready, and drain at the end."""
    given = Settings.parse(variables)
    mode = _mode_for(given)
    own = {"kafka": not given.has_kafka, "postgres": not given.database_url}
    install(**own, assume_yes=assume_yes)
    with _sole_use(given.data_dir):
        for leftover in get_args(Mode):
            stop_leftovers(given.data_dir / leftover)
        ports = choose_ports(given.gateway_port if port is None else port)
        folder = private_folder(given.data_dir / mode)
        on_step(f"Starting the {mode} installation in {folder} ...")
        with closing(Supervisor(folder)) as supervisor:
            shared = {
                **(_sandbox_variables(folder) if mode == "sandbox" else {}),
                **{name: value for name, value in variables.items() if name not in _NOT_SHARED},
                **start_servers(supervisor, folder, ports, **own),
                "SENDTRAIL_GATEWAY_HOST": HOST,
                "SENDTRAIL_GATEWAY_PORT": str(ports.gateway),
                "SENDTRAIL_SENDER_HOST": HOST,
                "SENDTRAIL_CONSOLE_HOST": HOST,
                "SENDTRAIL_PORTAL_HOST": HOST,
            }
            settings = Settings.parse(shared | {"SENDTRAIL_DATA_DIR": str(given.data_dir)})
            initialise(settings)
            if mode == "sandbox":
                furnish_sandbox(settings)
            _remember(folder, shared)
            stack = Stack(settings, ports, supervisor)
            _start_services(stack, _environment(shared, folder))
            try:
                yield stack
            finally:
                with suppress(OSError):  # The terminal may be gone.
                    on_step("Draining and stopping ...")
                _drain(stack)


def _mode_for(given: Settings) -> Mode:
    if given.names_nothing_live:
        return "sandbox"
    if not given.webhook_secrets:
        raise SendtrailError(
            f"{WEBHOOK_SECRET} is not set. A live installation needs it, and the sandbox runs "
            "only with no Resend key, Kafka or database in the settings."
        )
    return "live"


def _sandbox_variables(folder: Path) -> dict[str, str]:
    return _SANDBOX_DEFAULTS | {"SENDTRAIL_SANDBOX_SECRET": load_credentials(folder).sandbox_secret}


@contextmanager
def _sole_use(data_dir: Path) -> Iterator[None]:
    if not data_dir.exists():
        write_private(private_folder(data_dir) / ".gitignore", "*\n")
    (data_dir / "up.lock").touch(mode=0o600)
    with (data_dir / "up.lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SendtrailError(f"Sendtrail is already running from {data_dir}.") from None
        yield


def _remember(folder: Path, shared: Mapping[str, str]) -> None:
    """Leave the settings, but for Resend's secrets, where commands in other shells find them."""
    ours = {name: value for name, value in shared.items() if name.startswith(_REMEMBERED)}
    write_private(folder / REMEMBERED_FILE, json.dumps(ours, indent=2))
    link = folder.parent / LAST_STARTED
    link.unlink(missing_ok=True)
    link.symlink_to(folder.name)


def _environment(shared: Mapping[str, str], folder: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if name not in _NOT_SHARED},
        **shared,
        "SENDTRAIL_DATA_DIR": str(folder.parent),
        # A secret added to .env meanwhile must not turn a restarted sandbox service live.
        ENV_FILE: os.devnull,
        # A restarted service takes its predecessor's place at once, without waiting for a timeout.
        "SENDTRAIL_INSTANCE_ID": load_credentials(folder).cluster_id,
    }


def _start_services(stack: Stack, environment: Mapping[str, str]) -> None:
    # -P: a module in the user's working folder must not shadow one of ours.
    sendtrail = [sys.executable, "-P", "-m", "sendtrail"]
    started_at = datetime.now(UTC)
    urls = {name: stack.ports.metrics_url(name) for name in SERVICES}
    for name, url in urls.items():
        stack.supervisor.start(Program(name, [*sendtrail, "run", name], environment, url))
    if stack.settings.mode == "sandbox":
        stack.supervisor.wait_until("gateway", partial(probes.is_ready, urls["gateway"]))
        stack.supervisor.start(Program(STAND_IN, [*sendtrail, "sandbox", "serve"], environment))
        stack.supervisor.wait_until(STAND_IN, partial(is_listening, stack.settings.stand_in_port))
    for name, url in urls.items():
        stack.supervisor.wait_until(name, partial(probes.is_ready, url))
    with connect(
        stack.settings
    ) as db:  # The sender is ready without Kafka, and so a little sooner.
        await_watermark(db, "sender", started_at, _CATCH_UP_SECONDS)


def _drain(stack: Stack) -> None:
    stack.supervisor.stop("reconciler", "sender", "pusher", "console")
    stack.supervisor.stop(STAND_IN)
    stack.supervisor.stop("gateway")
    # A courtesy: whatever is not handled by then waits in Kafka for the next start.
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    with suppress(SendtrailError, psycopg.Error):
        while time.monotonic() < deadline and any(
            s.lag for s in consumer_statuses(stack.settings) if s.name in PIPELINE
        ):
            time.sleep(0.1)
    stack.supervisor.stop(*PIPELINE)
