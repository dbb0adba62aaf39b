"""Things in the order of their making, to be listed as Resend lists them."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Protocol

_MOST_KEPT = 250_000


class HasId(Protocol):
    @property
    def id(self) -> str: ...


class Ledger[Item: HasId]:
    """Forgets the oldest past a limit, so that a sandbox can run for ever."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._items = OrderedDict[int, Item]()  # A dict is slow to find its oldest after deletes.
        self._next = 0

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(list(self._items.values()))

    def add(self, item: Item) -> Item:
        self._numbers[item.id], self._items[self._next] = self._next, item
        if oldest := self._items.get(self._next - _MOST_KEPT):
            self.remove(oldest)
        self._next += 1
        return item

    def get(self, item_id: str) -> Item | None:
        return self._items.get(self._numbers.get(item_id, -1))

    def oldest(self) -> Item | None:
        return next(iter(self._items.values()), None)

    def remove(self, item: Item) -> None:
        del self._items[self._numbers.pop(item.id)]

    def older(self, than: Item | None) -> Iterator[Item]:
        start = self._numbers[than.id] if than else self._next
        return self._among(range(start - 1, next(iter(self._items), start) - 1, -1))

    def newer(self, than: Item) -> Iterator[Item]:
        return self._among(range(self._numbers[than.id] + 1, self._next))

    def _among(self, numbers: range) -> Iterator[Item]:
        return (self._items[number] for number in numbers if number in self._items)
