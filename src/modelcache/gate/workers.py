"""Runs what could hold the GIL for long, such as a client's schema, in processes that end when they overrun."""

import json
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Any

from modelcache.errors import ContractError, UsageError

SCHEMA_SECONDS = 3.0
_SCAN_SECONDS = 30.0
_MAX_BUSY, _MAX_BUSY_FOR_NAMESPACE, _MAX_IDLE = 16, 4, 4

Process = subprocess.Popen[bytes]


class Workers:
    def __init__(self) -> None:
        self._idle: deque[Process] = deque()
        self._places = threading.Semaphore(_MAX_BUSY)
        self._shares: dict[str, threading.Semaphore] = {}

    def check(self, namespace: str, job: str, *arguments: Any) -> None:
        """Run `check_schema` or `check_restored`, and raise what it raises."""
        overrun = f"the schema cannot be checked within {SCHEMA_SECONDS:g}s; simplify its patterns and references"
        self._run(namespace, [job, SCHEMA_SECONDS, arguments], overrun)

    def find_secrets(self, namespace: str, text: str) -> list[tuple[int, int, str]]:
        overrun = f"the text cannot be searched for secrets within {_SCAN_SECONDS:g}s; send less"
        spans = self._run(namespace, ["find_secrets", _SCAN_SECONDS, [text]], overrun)
        return [(start, end, kind) for start, end, kind in spans]

    def count_values(self, namespace: str, json_text: str) -> int:
        overrun = f"the body cannot be parsed within {_SCAN_SECONDS:g}s; send less"
        return int(self._run(namespace, ["count_values", _SCAN_SECONDS, [json_text]], overrun))

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop())

    def _run(self, namespace: str, job: list[Any], overrun: str) -> Any:
        with self._shares.setdefault(namespace, threading.Semaphore(_MAX_BUSY_FOR_NAMESPACE)), self._places:
            process = self._take()
            line = _exchange(process, json.dumps(job).encode())
            if line and len(self._idle) < _MAX_IDLE:
                self._idle.append(process)
            else:
                _end(process)
        code, result = json.loads(line) if line else (UsageError.exit_code, overrun)
        if code:
            raise ContractError(result) if code == ContractError.exit_code else UsageError(result)
        return result

    def _take(self) -> Process:
        with suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                _end(process)
            return process
        # -P keeps the current folder's files from being imported, and its own session keeps Ctrl-C from it.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


def _exchange(process: Process, job: bytes) -> bytes:
    """The line of the result, or nothing if the process ended first."""
    assert process.stdin and process.stdout
    with suppress(OSError):
        process.stdin.write(job + b"\n")
        process.stdin.flush()
        if (line := process.stdout.readline()).endswith(b"\n"):
            return line
    return b""


def _end(process: Process) -> None:
    with suppress(OSError), process:
        process.kill()
