"""Lists come a page at a time, so that each query is short however long the list is."""

import base64
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import Field

from sendtrail.errors import RefusedError
from sendtrail.infra.text import is_text
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import Operation, Request

LARGEST_PAGE = 1000


@dataclass(frozen=True)
class Page[Row]:
    data: list[Row]
    next: str | None  # the cursor of the page that follows, if there is one


@dataclass(frozen=True)
class Total:
    """The length of a list that can be too long to count."""

    count: int
    more: bool  # Counting stopped there, so there may be more.


class PageRequest(Request):
    after: str | None = Field(None, max_length=4000)
    """The `next` of the page before."""
    limit: int = Field(50, ge=1, le=LARGEST_PAGE)

    def last_key[Key](self, kind: type[Key]) -> Key | None:
        """Return the key of the last row of the page before."""
        if self.after is None:
            return None
        try:
            key = msgspec.json.decode(base64.urlsafe_b64decode(f"{self.after}=="), type=kind)
        except ValueError, RecursionError, msgspec.DecodeError:
            key = None
        if key is None or not is_text(key):
            raise RefusedError(
                "invalid_request", "`after` is not this list's cursor.", field="after"
            )
        return key

    def page[Row](
        self, fetch: Callable[[int], Iterable[Row]], key: Callable[[Row], Any]
    ) -> Page[Row]:
        """Make the page. `fetch` is given the most rows that it is to return."""
        rows = list(fetch(self.limit + 1))
        shown = rows[: self.limit]
        return Page(shown, cursor_of(key(shown[-1])) if len(rows) > self.limit else None)

    def page_among[Row](
        self, rows: Iterable[Row], key: Callable[[Row], Any], kind: type[Any]
    ) -> Page[Row]:
        """Make the page of a short list that was read whole. `kind` is the type of its key."""
        last = self.last_key(kind)
        later = sorted((row for row in rows if last is None or key(row) > last), key=key)
        return self.page(lambda most: later[:most], key)


def cursor_of(key: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def all_rows[Paged: PageRequest, Row](
    operation: Operation[Paged, Page[Row]],
    context: Context,
    request: Paged,
    most: int | None = None,
) -> Iterator[Row]:
    """Yield a list's rows, page after page."""
    after = request.after
    while most is None or most > 0:
        limit = min(most or LARGEST_PAGE, LARGEST_PAGE)
        page = operation(context, request.model_copy(update={"after": after, "limit": limit}))
        yield from page.data
        if (after := page.next) is None:
            return
        most = most and most - len(page.data)
