"""The temporary folders of clones. Each is locked while in use, so a later run can remove those of a killed one."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "modelcache-git-"
# It is made once the folder is locked. So a folder without it is not yet known to be abandoned.
_MARK = "was-locked"


class Scratch:
    """Not a TemporaryDirectory, which at exit would go before the last push, and with any forked child."""

    def __init__(self) -> None:
        _remove_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = None
        with suppress(OSError):
            self._lock = _locked(self.path)
            (self.path / _MARK).touch()

    def remove(self) -> None:
        with suppress(OSError):
            _remove(self.path)
        if self._lock is not None:
            os.close(self._lock)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (folder / _MARK).exists():
                os.close(_locked(folder))
                _remove(folder)


def _remove(folder: Path) -> None:
    """The mark goes last, so that a later run can finish what is cut short here."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name == _MARK):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    folder.rmdir()


def _locked(folder: Path) -> int:
    """A descriptor that holds the lock until it is closed, or its process ends. Raises OSError if it cannot be had."""
    if sys.platform == "win32":
        raise OSError("folders cannot be locked")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError("the folder is another user's")
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
