"""A feed as an iterator."""

from collections.abc import Iterator
from typing import Self

import msgspec

from sendtrail.client.transport import Transport
from sendtrail.domain.events.bodies import Event, JsonEvent

_WAIT_SECONDS = 25  # under the time after which proxies end a quiet request
_PAGE_SIZE = 10_000


class _Page(msgspec.Struct):
    data: list[JsonEvent]
    next: str


class Feed:
    """Yields the same `Event`s as `subscribe` hands over.

    `cursor` is the place after the event that was yielded last. Save it with whatever your handler
    writes. After an error, iterating again goes on from there.
    """

    def __init__(self, api: Transport, path: str, after: str | None, follow: bool) -> None:
        self._api, self._path, self._follow, self._cursor = api, path, follow, after
        self._fetched: Iterator[JsonEvent] = iter(())

    @property
    def cursor(self) -> str | None:
        return self._cursor

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        while (found := next(self._fetched, None)) is None:
            query = {"after": self._cursor, "limit": _PAGE_SIZE, "cursors": True}
            page = self._api.long_poll(self._path, _Page, query, _WAIT_SECONDS * self._follow)
            self._fetched = iter(page.data)
            if not page.data:
                self._cursor = page.next
                if not self._follow:
                    raise StopIteration
        *fields, payload, replay_id, self._cursor = msgspec.structs.astuple(found)
        return Event(*fields, str(payload, "utf-8"), replay_id)  # type: ignore[call-arg]
