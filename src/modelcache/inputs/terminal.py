"""Reads a CI runner's recording of a terminal as plain lines, in bounded memory."""

import re
from collections.abc import Iterator
from typing import BinaryIO

_MAX_LINE_BYTES = 32_000
_BLOCK_BYTES = 1 << 18

# GitLab writes the time, the stream's number, O or E, and "+" if the line continues the one before.
_GITLAB_STAMP = rb"\n\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z [0-9a-f]{2}[OE]"
# GitHub's has seven decimals, and `gh run view --log` puts the job and the step before it.
_GITHUB_STAMP = rb"\n(?:[^\t\n]{1,200}+\t[^\t\n]{1,200}+\t)?(?:\xef\xbb\xbf)?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z ?"
_ESCAPE = rb"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[\]PX^_][^\x07\x1b\n]*+|[ -/]*+[0-~])"
_REWRITES = (
    (b"+", _GITLAB_STAMP + rb"\+", b""),
    (b"Z ", _GITLAB_STAMP + rb" ?|" + _GITHUB_STAMP, b"\n"),
    (b"\x1b", rb"\x1b\[[01]?G", b"\r"),
    (b"\x1b", _ESCAPE, b""),
    (b"\r\n", rb"\r\n", b"\n"),
    (b"\n\n\n", rb"\n\n\n+", b"\n\n"),
)
_CONTROLS = bytes(byte for byte in (*range(32), 127) if byte not in b"\t\n\r")
_SECTION = rb"section_(start|end):\d{1,12}:([\w.-]{1,200})(?:\[[^\]\r\n]{0,200}\])?(?:\r|(?=\n)|\Z)"


def read_lines(stream: BinaryIO) -> Iterator[tuple[list[bytes], tuple[str, str] | None]]:
    """Batches of lines, each with the section marker that follows it, if any: ("start" or "end", the name)."""
    pending = b"\n"
    is_first = True
    while block := stream.read(_BLOCK_BYTES):
        if is_first:
            block = block.removeprefix(b"\xef\xbb\xbf")
        text = _plain(pending + block + stream.readline(_MAX_LINE_BYTES))
        *sections, rest = re.split(_SECTION, text.removeprefix(b"\n") if is_first else text)
        is_first = False
        for before, edge, name in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
            yield _split(before), (edge.decode(), name.decode())
        # The last line waits, since the next block may continue it.
        last = rest.rfind(b"\n", 0, -1) + 1
        yield _split(rest[:last]), None
        pending = _bounded(rest[last:])
    yield _split(pending), None


def last_drawn(line: bytes) -> bytes:
    """What is left of a line that carriage returns have drawn over, as progress bars do."""
    return line.rstrip(b"\r").rpartition(b"\r")[2]


def _plain(text: bytes) -> bytes:
    for hint, source, replacement in _REWRITES:
        if hint in text:
            text = re.sub(source, replacement, text)
    return text.translate(None, _CONTROLS)


def _split(text: bytes) -> list[bytes]:
    lines = text.removesuffix(b"\n").split(b"\n") if text else []
    return [line if len(line) <= _MAX_LINE_BYTES else _bounded(line) for line in lines]


def _bounded(line: bytes) -> bytes:
    body = line.rstrip(b"\r\n")
    return last_drawn(body)[:_MAX_LINE_BYTES] + line[len(body) :][-1:]
