"""A tenant's way in from Python. It needs only the topic and the settings from `tenants add`."""

import inspect
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from types import AsyncGeneratorType, GeneratorType
from typing import Any, Literal

from sendtrail.domain.events.formats import Event, decode_record
from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.kafka.subscription import Feed

log = logging.getLogger("sendtrail")

OnFailure = Literal["stop", "retry"] | Callable[[Event, Exception], object]

_LONGEST_PAUSE = 60.0
_GENERATORS = (GeneratorType, AsyncGeneratorType)


class HandlerFailedError(SendtrailError):
    """The handler kept failing. The event is the first that the next `subscribe` gets."""

    def __init__(self, event: Event) -> None:
        super().__init__(f"The handler failed on {event.event_id}.")
        self.event = event


def subscribe(
    handler: Callable[[Event], object],
    *,
    topic: str,
    kafka: Mapping[str, Any],
    on_failure: OnFailure,
    attempts: int = 5,
    first_pause: float = 1.0,
    skip_expired: bool = False,
    stop: threading.Event | None = None,
) -> None:
    """Call `handler` with each of the topic's events, in order, until `stop` is set.

    An event's offset is stored only after the handler returns, so after a crash the last second's
    events come again. A handler that raises is tried `attempts` times, with pauses that double
    from `first_pause` seconds up to a minute. Then `on_failure` decides:

    - "stop" raises `HandlerFailedError`;
    - "retry" goes on trying for ever;
    - a function is given the event and the error, say to park it. If it returns, the event counts
      as handled; if it raises, so does this.

    Raises `SendtrailError` if access is refused or revoked, or if Kafka has dropped events that
    the group had not read, unless `skip_expired` accepts that. While Kafka is away it waits.
    """
    if not (callable(on_failure) or on_failure in ("stop", "retry")):
        raise ValueError('on_failure must be "stop", "retry" or a function.')
    if attempts < 1:
        raise ValueError("attempts must be at least 1.")
    stop, backoff = stop or threading.Event(), Backoff(first_pause, _LONGEST_PAUSE)
    with closing(Feed(topic, kafka, stop, skip_expired=skip_expired)) as feed:
        failures: dict[str, int] = {}
        while not stop.is_set():
            if (message := feed.next()) is None:
                continue
            event = decode_record(message)
            try:
                _refuse_unfinished(handler(event))
            except _LazyHandlerError:
                raise
            except Exception as error:
                failed = failures[event.event_id] = failures.get(event.event_id, 0) + 1
                log.warning("Attempt %d at %s failed: %r", failed, event.event_id, error)
                if failed < attempts or on_failure == "retry":
                    feed.bring_again(message, after=backoff.pause(failed - 1))
                    continue
                if isinstance(on_failure, str):
                    raise HandlerFailedError(event) from error
                _refuse_unfinished(on_failure(event, error))
            failures.pop(event.event_id, None)
            feed.mark_handled(message)


class _LazyHandlerError(TypeError):
    pass


def _refuse_unfinished(result: object) -> None:
    # Its body has not run, and it would otherwise count as a success.
    if result is not None and (inspect.isawaitable(result) or isinstance(result, _GENERATORS)):
        raise _LazyHandlerError("subscribe() takes plain functions, not async ones or generators.")
