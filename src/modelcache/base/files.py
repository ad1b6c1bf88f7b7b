"""Reading users' text and writing files that are never seen half done."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

from modelcache.base.errors import UsageError
from modelcache.base.limits import MAX_REQUEST_BYTES, check_request_size
from modelcache.base.wording import option

TEMPORARY_SUFFIX = ".modelcache-tmp"
# The longest tick of a file system's clock: of one that counts whole seconds, and of any other.
_COARSE_TICK, _FINE_TICK = 2.0, 0.05


def open_input(path: str) -> BinaryIO:
    try:
        return open(path, "rb")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def bytes_if_any(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return None


def stamp(path: str) -> object:
    """Equal to an earlier one only if the file, or the folder's list of files, has not changed in between."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed_at = max(status.st_ctime, status.st_mtime)  # On Windows, the first is when it was made.
    if time.time() - changed_at < (_FINE_TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK):
        return object()  # It may change again within this tick, and keep its date.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_text(path: str, encoding: str | None = None) -> str:
    with open_input(path) as stream:
        return read_stream(stream, path, encoding)


def read_stream(stream: BinaryIO, name: str, encoding: str | None = None) -> str:
    """Text without a BOM and with LF line ends. `encoding` is None for files that --encoding does not apply to."""
    return with_plain_line_ends(read_as_saved(stream, name, encoding))


def read_as_saved(stream: BinaryIO, name: str, encoding: str | None) -> str:
    size = os.fstat(stream.fileno()).st_size
    check_request_size(size, name)
    # A pipe reports no size, so it is read just far enough to tell that it is over the limit.
    data = stream.read() if size else stream.read(MAX_REQUEST_BYTES + 1)
    check_request_size(len(data), f"what was read of {name}")
    try:
        text = data.decode(encoding or "utf-8")
        if "\0" in text:
            raise UnicodeError("it has NUL bytes")
    except UnicodeError as error:
        where = f"byte {error.start}" if isinstance(error, UnicodeDecodeError) else error
        remedy = "save it as UTF-8" + (f", or name its encoding with {option('encoding')}" if encoding else "")
        raise UsageError(f"{name} is not {(encoding or 'utf-8').upper()} text ({where}); {remedy}") from None
    return text


def with_plain_line_ends(text: str) -> str:
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text  # Looking is far quicker.


def saved_like(text: str, original: str) -> str:
    """Plain text with the BOM and the line ends that most of the original has."""
    if "\r" in original and text == with_plain_line_ends(original):
        return original
    line_end = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    return "\ufeff" * original.startswith("\ufeff") + text.replace("\n", line_end)


def not_empty(text: str, source: str) -> str:
    if not text or text.isspace():
        raise UsageError(f"{source} is empty, so there is nothing to ask about")
    return text


def write_atomically(path: str, data: bytes | Iterable[bytes], mode: int = 0o666, *, is_new: bool = False) -> None:
    """With `is_new`, a file that is there already stays, and this raises FileExistsError."""
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            stream.writelines([data] if isinstance(data, bytes) else data)
        if is_new:
            os.link(temporary, path)
            os.unlink(temporary)
        else:
            os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def git_root(folder: str) -> str | None:
    """The top of the work tree that holds `folder`, found without starting git."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if (parent := os.path.dirname(folder)) == folder:
            return None
        folder = parent
    return folder


def project_root() -> str:
    return git_root(os.getcwd()) or os.getcwd()


def path_from_root(path: str) -> str:
    """A path as the project knows it, wherever the checkout is and whichever folder is current."""
    return os.path.relpath(path, project_root()).replace(os.sep, "/")
