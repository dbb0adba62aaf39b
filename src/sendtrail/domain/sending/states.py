"""The states of a message. docs/dispatch.md says what each means."""

from typing import Literal

State = Literal[
    "queued",
    "held",
    "sending",
    "unknown",
    "sent",
    "recorded",
    "suppressed",
    "failed",
    "expired",
    "canceled",
]
