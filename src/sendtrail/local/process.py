"""What to run, and how to recognise a running process later."""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import msgspec
import psutil

from sendtrail.errors import SendtrailError


@dataclass(frozen=True)
class Program:
    name: str
    arguments: Sequence[str]
    environment: Mapping[str, str]
    metrics_url: str | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    folder: Path | None = None
    user: tuple[int, int] | None = None  # uid and gid
    inherited_files: Sequence[int] = ()

    def spawn(self, output: IO[bytes] | int) -> subprocess.Popen[bytes]:
        uid, gid = self.user or (None, None)
        return subprocess.Popen(
            self.arguments,
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            user=uid,
            group=gid,
            extra_groups=[] if self.user else None,
            pass_fds=self.inherited_files,
            umask=0o077,
            start_new_session=True,  # Ctrl-C must reach only the supervisor, which stops in order.
        )

    def run_to_end(self) -> None:
        process = self.spawn(subprocess.PIPE)
        output, _ = process.communicate()
        if process.returncode:
            raise SendtrailError(f"{self.name} failed:\n{output.decode(errors='replace').strip()}")


class ProcessRecord(msgspec.Struct, frozen=True):
    name: str
    pid: int
    birth: str  # tells this process from a later one with the same pid
    metrics_url: str | None = None
    stop_signal: int = int(signal.SIGTERM)

    @classmethod
    def of(cls, pid: int, program: Program) -> Self:
        birth = _birth(psutil.Process(pid))
        return cls(program.name, pid, birth, program.metrics_url, program.stop_signal)

    def is_running(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return _birth(process) == self.birth and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _birth(process: psutil.Process) -> str:
    if sys.platform != "linux":
        return f"{process.create_time():.2f}"
    # Linux counts from boot, so its creation times move whenever the clock is set.
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}+{process.create_time() - psutil.boot_time():.2f}"
