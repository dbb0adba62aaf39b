"""A set of addresses of any size, in little memory."""

import sqlite3
from collections.abc import Iterable, Iterator

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.errors import SendtrailError


class AddressSet:
    """Holds each normal form once. Past a few megabytes, SQLite uses a file that has no name."""

    def __init__(self, addresses: Iterable[str]) -> None:
        self._db = sqlite3.connect("")
        rows = ((normal_address(address),) for address in addresses)
        try:
            self._db.execute("CREATE TABLE given (address)")
            self._db.executemany("INSERT INTO given VALUES (?)", rows)
            self._db.execute("CREATE INDEX in_order ON given (address)")
            [[self._count]] = self._db.execute("SELECT count(DISTINCT address) FROM given")
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error):
                raise SendtrailError(f"The addresses cannot be kept in TMPDIR: {error}.") from None
            raise

    def __len__(self) -> int:
        return int(self._count)

    def ends(self) -> list[str | None]:
        """Return the first and the last that were given."""
        query = "SELECT (SELECT address FROM given ORDER BY rowid {} LIMIT 1)"
        return [self._db.execute(query.format(way)).fetchone()[0] for way in ("ASC", "DESC")]

    def in_parts(self, size: int) -> Iterator[list[str]]:
        rows = self._db.execute("SELECT DISTINCT address FROM given ORDER BY address")
        while part := rows.fetchmany(size):
            yield [address for (address,) in part]

    def close(self) -> None:
        self._db.close()
