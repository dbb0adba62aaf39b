"""A child process that compiles and renders templates, within a bound of time and memory."""

import resource
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, cast

import psutil

from sendtrail.domain.journeys.samples import make_sample
from sendtrail.domain.journeys.templates import (
    Part,
    Parts,
    check_template,
    compile_all,
    parse,
    render_all,
)
from sendtrail.errors import RefusedError

_RENDER_SECONDS, _COMPILE_SECONDS = 0.5, 3  # of CPU time, so that a busy machine refuses nothing
_MOST_BYTES = 192 * 1024 * 1024
_PATIENCE_SECONDS = 30
_TOO_SLOW = "It takes too long. Look for a loop in a loop, or pass less data."
_TOO_BIG = f"It takes over {_MOST_BYTES // 2**20} MiB of memory."


class OverrunError(RefusedError):
    def __init__(self, cause: str) -> None:
        super().__init__("template_error", f"The template cannot be rendered. {cause}")


_ERRORS: dict[str, type[Exception]] = {
    "refused": RefusedError,
    "fault": ValueError,
    "overrun": OverrunError,
}


class RenderProcess:
    """Starts when it is first needed, and again after it was ended. It does one job at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def render(self, templates: Sequence[Parts], variables: Mapping[str, Any]) -> list[Parts]:
        return cast(list[Parts], self._ask("render", templates, variables))

    def check(self, part: Part, source: str) -> set[str]:
        return cast(set[str], self._ask("check", part, source))

    def sample(self, templates: Sequence[Parts]) -> dict[str, Any]:
        return cast(dict[str, Any], self._ask("sample", templates))

    def _ask(self, *job: object) -> object:
        with self._lock:
            if not (self._child and self._child.process.poll() is None):
                self._child = _Child()
            try:
                kind, answer = self._child.ask(job)
            except EOFError, OSError, psutil.Error:
                self._child.end()
                raise RefusedError("unavailable", "Rendering was cut short. Try again.") from None
            except BaseException:
                self._child.end()
                raise
        if kind != "done":
            raise _ERRORS[kind](*answer)
        return answer


class _Child:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
            )
        self.end = weakref.finalize(self, _end, self.process, self._pipe)

    def ask(self, job: object) -> tuple[str, Any]:
        """The child stops itself, except inside one long call of C, or where rlimits do nothing."""
        watched, started = psutil.Process(self.process.pid), time.monotonic()
        allowed = sum(watched.cpu_times()[:2]) + _COMPILE_SECONDS + _RENDER_SECONDS + 1
        self._pipe.send(job)
        while not self._pipe.poll(0.01):
            if watched.memory_info().rss > _MOST_BYTES:
                raise OverrunError(_TOO_BIG)
            if sum(watched.cpu_times()[:2]) > allowed:
                raise OverrunError(_TOO_SLOW)
            if time.monotonic() - started > _PATIENCE_SECONDS:
                raise TimeoutError
        kind, answer = self._pipe.recv()
        if watched.memory_info().rss > _MOST_BYTES / 2:
            self.end()  # What it has kept must not count against the next job.
        return kind, answer


def _end(process: subprocess.Popen[bytes], pipe: Connection) -> None:
    process.kill()
    process.wait()
    pipe.close()


class _TimeIsUp(BaseException):
    """No `except Exception` in Jinja can swallow it."""


def _interrupt(*_: object) -> NoReturn:
    raise _TimeIsUp


@contextmanager
def _within(cpu_seconds: float) -> Iterator[None]:
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _do(task: str, *arguments: Any) -> tuple[str, object]:
    try:
        with _within(_COMPILE_SECONDS):
            if task == "check":
                return "done", check_template(*arguments)
            compile_all(arguments[0])
            if task == "sample":
                sources = (source for parts in arguments[0] for source in parts.values())
                return "done", make_sample(map(parse, sources))
        with _within(_RENDER_SECONDS):
            return "done", render_all(*arguments)
    except RefusedError as refusal:
        return "refused", (refusal.code, str(refusal))
    except ValueError as fault:
        return "fault", [str(fault)]
    except RecursionError:
        return "overrun", ["It is nested too deeply."]
    except _TimeIsUp:
        return "overrun", [_TOO_SLOW]
    except MemoryError:
        return "overrun", [_TOO_BIG]


def _serve() -> None:
    """Ends when the parent does, and not at a signal to both, which would fail the last jobs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, _interrupt)
    with suppress(ValueError, OSError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    with Connection(sys.stdin.fileno()) as pipe, suppress(EOFError, OSError):
        while True:
            pipe.send(_do(*pipe.recv()))


if __name__ == "__main__":
    _serve()
