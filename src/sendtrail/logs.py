"""Structured logs: one JSON object a line on standard error, with no secret or address."""

import logging
import re
import sys

import structlog
from structlog.typing import EventDict, Processor

# Our own messages name neither. This catches what a library's error message quotes.
_SENSITIVE = re.compile(
    r"[^\s@<>(),;\"']{1,320}@[^\s@<>(),;\"']+|whsec_[A-Za-z0-9+/=]+|\b(?:re|st)_[A-Za-z0-9_]{16,}"
)


def configure_logs(service: str) -> None:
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
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared, processor=structlog.processors.JSONRenderer()
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.getLogger("httpx").setLevel(logging.WARNING)
    logging.captureWarnings(capture=True)


def _redact(_logger: object, _method: str, entry: EventDict) -> EventDict:
    return {
        name: _SENSITIVE.sub("[redacted]", value) if isinstance(value, str) else value
        for name, value in entry.items()
    }
