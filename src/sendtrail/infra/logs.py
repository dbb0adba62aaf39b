"""Structured logs: one JSON object a line on standard error, with no secret or address."""

import logging
import re
import sys
import threading
from collections import Counter

import structlog
from structlog.typing import EventDict, Processor

# Our own messages name neither. This catches what a library's error message quotes.
_SENSITIVE = re.compile(
    r"[^\s@<>(),;\"']{1,320}@[^\s@<>(),;\"']+|whsec_[A-Za-z0-9+/=]+|\b(?:re|st)_[A-Za-z0-9_]{16,}"
)
_LINES_PER_WINDOW = 10
_SUBJECTS = ("topic", "partition", "event_id")  # The same of another of these is no repeat.

_Kind = tuple[object, ...]


class _BoundedHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes only so many warnings or errors of one kind in a window. At its end the last of the
    others is written, with their number as `left_out`."""

    def __init__(self, window_seconds: float) -> None:
        super().__init__(sys.stderr)
        self._window_seconds = window_seconds
        self._counts = Counter[_Kind]()
        self._last: dict[_Kind, logging.LogRecord] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            # Once Python is exiting, `start` would wait for ever for a thread that cannot run.
            if not self._counts and threading.main_thread().is_alive():
                timer = threading.Timer(self._window_seconds, self._end_window)
                timer.daemon = True
                timer.start()
            # A library's text may differ each time, so its kind is the line that logs it.
            ours = record.msg if isinstance(record.msg, dict) else {}
            kind = record.name, ours.get("event", record.lineno), *map(ours.get, _SUBJECTS)
            self._counts[kind] += 1
            if self._counts[kind] > _LINES_PER_WINDOW:
                self._last[kind] = record
                return
        super().emit(record)

    def close(self) -> None:
        self._end_window()
        super().close()

    def _end_window(self) -> None:
        assert self.lock
        with self.lock:
            for kind, record in self._last.items():
                record.left_out = self._counts[kind] - _LINES_PER_WINDOW - 1
                super().emit(record)
            self._counts.clear()
            self._last.clear()


def configure_logs(service: str, window_seconds: float = 60) -> None:
    def name_service(_logger: object, _method: str, entry: EventDict) -> EventDict:
        return {"service": service, **entry}

    shared: list[Processor] = [
        name_service,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
        _redact,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = _BoundedHandler(window_seconds)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[
                structlog.stdlib.ExtraAdder(["left_out"]),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.JSONRenderer(),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    for talkative in ("httpx", "psycopg.pool"):
        logging.getLogger(talkative).setLevel(logging.WARNING)
    logging.captureWarnings(capture=True)


def _redact(_logger: object, _method: str, entry: EventDict) -> EventDict:
    return {
        name: _SENSITIVE.sub("[redacted]", value) if isinstance(value, str) else value
        for name, value in entry.items()
    }
