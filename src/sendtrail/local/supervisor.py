"""Keeping programs running, and leaving none behind."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.local.files import private_folder, write_private
from sendtrail.local.process import ProcessRecord, Program

_ROSTER_FILE = "processes.json"
_STOP_SECONDS = 25.0
_STEADY_SECONDS = 10.0
_BACKOFF = Backoff(0.25, 5)
_DEATHS_TOLD, _TOLD_EVERY = 3, 10
_LOG_BYTES = 20 * 1024 * 1024
_FULL_BYTES = 16 * 1024 * 1024  # With less free, Postgres cannot begin another WAL segment.


class Roster(msgspec.Struct):
    folder_inode: int  # A copy of the folder must not pass for the owner of these processes.
    supervisor: ProcessRecord
    processes: list[ProcessRecord]


def read_roster(folder: Path) -> Roster | None:
    try:
        roster = msgspec.json.decode((folder / _ROSTER_FILE).read_bytes(), type=Roster)
    except FileNotFoundError:
        return None
    return roster if roster.folder_inode == folder.stat().st_ino else None


def stop_leftovers(folder: Path) -> None:
    """Stop what a killed supervisor left running, the last started first."""
    if roster := read_roster(folder):
        for record in reversed(roster.processes):
            _stop([record])
        (folder / _ROSTER_FILE).unlink()


@dataclass
class _Child:
    program: Program
    process: subprocess.Popen[bytes]
    record: ProcessRecord
    started_at: float
    quick_deaths: int = 0
    restart_at: float | None = None


class Supervisor:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.logs = private_folder(folder / "logs")
        self._own_record = ProcessRecord.of(os.getpid(), Program("up", (), {}))
        self._children: dict[str, _Child] = {}
        self._roster_is_stale = False

    def start(self, program: Program, quick_deaths: int = 0) -> None:
        # Interrupted halfway, it would leave a process that nobody knows of.
        with _stop_signals_deferred(), self._log_of(program.name).open("ab") as log:
            process = program.spawn(log)
            record = ProcessRecord.of(process.pid, program)
            child = _Child(program, process, record, time.monotonic(), quick_deaths)
            self._children[program.name] = child
            self._write_roster()

    def tend(self) -> None:
        """Restart what has died, pausing longer the more often it dies young.

        A full disk must not end this: it is what brings everything back once there is room.
        """
        now = time.monotonic()
        if self._roster_is_stale:
            self._write_roster()
        for name, child in list(self._children.items()):
            self._trim_log(name)
            if child.restart_at is None and child.process.poll() is not None:
                died_young = now - child.started_at < _STEADY_SECONDS
                child.quick_deaths = child.quick_deaths + 1 if died_young else 0
                child.restart_at = now + _BACKOFF.pause(child.quick_deaths - 1)
                _signal_group(child.record, signal.SIGTERM)
                if child.quick_deaths <= _DEATHS_TOLD or child.quick_deaths % _TOLD_EVERY == 0:
                    self._tell_of_death(child)
            if child.restart_at is not None and now >= child.restart_at:
                child.restart_at = now + _BACKOFF.longest  # in case it cannot be started
                try:
                    self.start(child.program, child.quick_deaths)
                except OSError as error:
                    _tell(f"{name} cannot be started: {error}. Trying again.")

    def wait_until(self, name: str, is_ready: Callable[[], bool], seconds: float = 120) -> None:
        """Tend until the check passes. Give up, with its log, on a program that cannot start."""
        deadline = time.monotonic() + seconds
        while not is_ready():
            self.tend()
            if self._children[name].quick_deaths > 3 or time.monotonic() > deadline:
                log = self._log_of(name)
                ending = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
                raise SendtrailError(f"{name} did not become ready. {log} ends:\n{ending}")
            time.sleep(0.1)

    def stop(self, *names: str) -> None:
        """Stop these programs together. Names that are not running are passed over."""
        children = [self._children[name] for name in names if name in self._children]
        _stop([child.record for child in children])
        for child in children:
            child.process.wait()
            del self._children[child.program.name]
        self._write_roster()

    def close(self) -> None:
        for name in reversed(list(self._children)):
            self.stop(name)
        (self._folder / _ROSTER_FILE).unlink(missing_ok=True)

    def _tell_of_death(self, child: _Child) -> None:
        name = child.program.name
        again = f", {child.quick_deaths} times in a row" if child.quick_deaths > 1 else ""
        _tell(
            f"{name} ended with status {child.process.returncode}{again}; restarting it. "
            f"See {self._log_of(name)}"
        )
        with suppress(OSError):
            if shutil.disk_usage(self._folder).free < _FULL_BYTES:
                _tell(f"The disk of {self._folder} is full. Sendtrail resumes once there is room.")

    def _write_roster(self) -> None:
        records = [child.record for child in self._children.values()]
        roster = Roster(self._folder.stat().st_ino, self._own_record, records)
        self._roster_is_stale = True
        with suppress(OSError):  # `tend` tries again.
            write_private(self._folder / _ROSTER_FILE, msgspec.json.encode(roster).decode())
            self._roster_is_stale = False

    def _log_of(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def _trim_log(self, name: str) -> None:
        log = self._log_of(name)
        with suppress(OSError):
            if log.stat().st_size > _LOG_BYTES:
                text = log.read_bytes()
                # The program keeps the file open, so it cannot be renamed. Emptying it comes
                # first, which makes room for the copy.
                os.truncate(log, 0)
                log.with_suffix(".log.1").write_bytes(text)


def _tell(updates: str) -> None:
    with suppress(OSError):  # The terminal may be gone, or be a file on a full disk.
        print(updates, file=sys.stderr)


@contextmanager
def _stop_signals_deferred() -> Iterator[None]:
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: received.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught in received:
            signal.raise_signal(caught)


def _stop(records: Iterable[ProcessRecord]) -> None:
    running = [record for record in records if record.is_running()]
    for record in running:
        with suppress(ProcessLookupError):
            os.kill(record.pid, record.stop_signal)
            os.kill(record.pid, signal.SIGCONT)
    _await_end(running)
    for record in running:
        _signal_group(record, signal.SIGKILL)
    _await_end(running)


def _await_end(records: list[ProcessRecord]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while any(record.is_running() for record in records) and time.monotonic() < deadline:
        time.sleep(0.02)


def _signal_group(record: ProcessRecord, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(record.pid, number)
