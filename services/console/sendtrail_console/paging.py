"""Paging through any list both ways, with the reader's place in it and its total.

An operation's cursor leads only forward, so a page's address carries those of the pages before.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sendtrail.operations.paging import Total
from sendtrail_console.context import RequestContext

_LONGEST_TRAIL = 5000  # characters, of the 8,190 that an address may have


@dataclass(frozen=True)
class Pager:
    skipped: int  # rows on the pages before
    shown: int
    total: Total
    first: str | None
    previous: str | None
    next: str | None


def pager(
    context: RequestContext,
    shown: int,
    cursor: str | None,
    count: Callable[[], Total | int] = lambda: Total(0, more=True),
) -> Pager:
    """`cursor` is the page's `next`. The last page knows the total, and does not call `count`."""
    after, skipped = context.text("after"), context.number("skipped") or 0
    trail = (context.text("trail") or "").split()

    def link(after: str | None, skipped: object, trail: list[str]) -> str:
        while len(" ".join(trail)) > _LONGEST_TRAIL:
            trail = trail[1:]
        return context.link(after=after, skipped=after and skipped, trail=" ".join(trail))

    total = Total(skipped + shown, more=False)
    if cursor:
        counted = count()
        total = counted if isinstance(counted, Total) else Total(counted, more=False)
        total = replace(total, count=max(total.count, skipped + shown))
    previous = None
    if trail:
        rows, _, earlier = trail[-1].partition(".")
        previous = link(earlier or None, rows, trail[:-1])
    following = cursor and link(cursor, skipped + shown, [*trail, f"{skipped}.{after or ''}"])
    return Pager(skipped, shown, total, after and link(None, 0, []), previous, following)
