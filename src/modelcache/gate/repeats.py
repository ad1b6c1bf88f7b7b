"""Numbers the identical requests of one job, as `exec` does those of a command, so that each has an entry of its own.

The job's name is in its base URL. A number that is in use is a lease in the database, so all replicas count together.
"""

import random
from contextlib import suppress
from itertools import count

from modelcache.base.digests import digest
from modelcache.base.errors import StoreError
from modelcache.cache.stores.database import Database

_JOB_SECONDS = 6 * 3600
_TAKE = f"INSERT INTO leases VALUES (?, '', NOW + {_JOB_SECONDS}) ON CONFLICT (name) DO NOTHING"
_HIGHEST = 10**9 - 1


class Repeat:
    """Takes the lowest number that is free for the request that `names` tell apart."""

    def __init__(self, database: Database, *names: str) -> None:
        self._database, self._stem = database, digest(repr(names))
        try:
            rows = database.read(
                "SELECT name FROM leases WHERE name BETWEEN ? AND ?", (self._name(1), self._name(_HIGHEST))
            )
            taken = {name for (name,) in rows}
            free = (number for number in count(1) if self._name(number) not in taken)
            self.number = next(number for number in free if database.write(_TAKE, (self._name(number),)))
        except StoreError:  # Doubt makes a miss.
            self.number = random.randint(_HIGHEST // 2, _HIGHEST)

    def give_back(self) -> None:
        """For a request whose reply was not stored. Its retry takes its place, and so a rerun finds every entry."""
        with suppress(StoreError):
            self._database.write("DELETE FROM leases WHERE name = ?", (self._name(self.number),))

    def _name(self, number: int) -> str:
        return f"{self._stem}{number:09}"
