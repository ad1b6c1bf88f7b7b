"""Turns a CI job's raw log into the text that a person sees, less what the runner adds to every line."""

import re
from collections import deque
from typing import BinaryIO

_TAIL_LINES = 300


def clean_job_log(stream: BinaryIO) -> tuple[str, str]:
    """The end of the log as plain text, and a sentence on what was cut ("" if nothing)."""
    tail = deque(stream, _TAIL_LINES + 1)
    note = f"kept the last {_TAIL_LINES} lines of the job log" if len(tail) > _TAIL_LINES else ""
    text = b"".join(list(tail)[-_TAIL_LINES:]).decode("utf-8", "backslashreplace")
    return re.sub(r"\x1b\[[0-?]*[@-~]|section_(?:start|end):\S+\r", "", text), note
