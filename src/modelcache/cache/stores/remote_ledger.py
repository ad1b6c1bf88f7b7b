"""The counts that runs have left in a remote. Last keys and failures stay in each job's own folder."""

from collections.abc import Iterable, Iterator, Sequence

from modelcache.cache.ledger import Tally
from modelcache.cache.remotes import Change, Remote
from modelcache.cache.stores.journal import SUFFIX, decode_runs, joined, new_name

_FOLDER = "journal"
_BATCH = 5000


class RemoteLedger:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def tallies(self) -> Iterator[Tally]:
        return decode_runs({line for _, data in self._files(_FOLDER) for line in data.splitlines()})

    def tidy(self) -> None:
        """Join each folder's files into one, which keeps its newest runs. Files go only once that one is there."""
        folders: dict[str, dict[str, bytes]] = {}
        for name, data in self._files(_FOLDER):
            folders.setdefault(name.partition("/")[0], {})[name] = data
        if crowded := {folder: files for folder, files in folders.items() if len(files) > 1}:
            lines = {folder: b"\n".join(files.values()).splitlines() for folder, files in crowded.items()}
            self._remote.update(dict(runs_change(filter(None, lines[folder]), folder) for folder in crowded))
            self._remote.update({name: lambda _: None for files in crowded.values() for name in files})

    def _files(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        return in_batches(self._remote, [name for name in self._remote.names(prefix) if name.endswith(SUFFIX)])


def runs_change(lines: Iterable[bytes], folder: str = "") -> tuple[str, Change]:
    """A new file with these runs. Sixteen folders keep each small, since git sends a whole one for every change."""
    name, data = new_name(), joined(lines)
    return f"{folder or _FOLDER + name[-1]}/{name}{SUFFIX}", lambda _: data


def in_batches(remote: Remote, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for start in range(0, len(names), _BATCH):
        yield from remote.read(names[start : start + _BATCH]).items()
