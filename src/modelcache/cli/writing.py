"""The files that `run` writes: where they may go, and how each is replaced."""

import os
import stat
from collections.abc import Iterable, Sequence

from modelcache.base.errors import UsageError
from modelcache.base.files import write_atomically
from modelcache.inputs.split import MANIFEST

_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/")


def check_targets(targets: Iterable[str], inputs: Sequence[str]) -> None:
    """Refuse to write over a folder or an input, by whatever name or link it is reached."""
    existing = {}
    for target in targets:
        if not target or os.path.isdir(target):
            raise UsageError(f"cannot write to {target!r}, which is a folder; name a file")
        if identity := _identity(target):
            existing[identity] = target
        elif not os.path.isdir(folder := _nearest_existing(target)):
            raise UsageError(f"cannot write {target}: {folder} is not a folder")
    for path in inputs if existing else ():
        if (identity := _identity(0 if path == "-" else path)) in existing:
            raise UsageError(f"{existing[identity]} is an input of this run; write the output somewhere else")


def write_file(path: str, texts: str | Iterable[str]) -> None:
    data = (text.encode(errors="backslashreplace") for text in ([texts] if isinstance(texts, str) else texts))
    try:
        if not is_ordinary(path):
            with open(path, "ab") as stream:
                stream.writelines(data)
        else:
            target = os.path.realpath(path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            write_atomically(target, data, stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o666)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def is_ordinary(path: str) -> bool:
    """A device, a pipe, or the log behind /dev/stdout is not: it must be written to, and not replaced."""
    return (os.path.isfile(path) or not os.path.exists(path)) and not os.path.abspath(path).startswith(_STREAMS)


def has_manifest_above(paths: Iterable[str]) -> bool:
    folders = set(map(os.path.realpath, set(map(os.path.dirname, paths))))
    while parents := set(map(os.path.dirname, folders)) - folders:
        folders |= parents
    return any(os.path.exists(os.path.join(folder, MANIFEST)) for folder in folders)


def _identity(path: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _nearest_existing(path: str) -> str:
    folder = os.path.dirname(path) or "."
    return folder if folder == path or os.path.exists(folder) else _nearest_existing(folder)


def item_files(folder: str, names: dict[str, str]) -> dict[str, str]:
    owners: dict[str, str] = {}
    inside = os.path.join(os.path.realpath(folder), "")
    for item, name in names.items():
        target = os.path.realpath(os.path.join(inside, name))
        if not target.startswith(inside) or ".git" in target.removeprefix(inside).split(os.sep):
            raise UsageError(f"the output for {item} would not be an ordinary file in --output-dir; --exclude it")
        if owners.setdefault(name, item) != item:
            raise UsageError(f"{owners[name]} and {item} would both be written to {name}; give them separate runs")
    return {item: os.path.join(folder, name) for name, item in owners.items()}
