"""How long to wait before trying again."""

from dataclasses import dataclass

_MOST_DOUBLINGS = 30  # A count of failures has no bound, and a float has.


@dataclass(frozen=True)
class Backoff:
    """Pauses, in seconds, that double from the first to the longest."""

    first: float
    longest: float

    def pause(self, retries: int) -> float:
        """Return the pause after a failure, given how many came in a row before it."""
        return min(self.first * 2.0 ** min(retries, _MOST_DOUBLINGS), self.longest)

    def sql(self, retries: str) -> str:
        """Return the same as an SQL interval, for a count that is kept in a column."""
        seconds = f"least({self.first} * 2 ^ least({retries}, {_MOST_DOUBLINGS}), {self.longest})"
        return f"{seconds} * interval '1 second'"
