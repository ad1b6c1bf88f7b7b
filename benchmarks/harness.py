"""What the whole-process benchmarks share: a user's install, a project, and timing side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.model_server import ModelServer  # noqa: E402
from support.project import Project  # noqa: E402


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:,.1f} ms"


def make_venv(folder: Path, *requirements: str | Path) -> Path:
    """A new virtual environment with the requirements installed as a user would; returns its bin folder."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    if requirements:
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True, stderr=subprocess.DEVNULL)
    return folder / "bin"


@contextmanager
def installed() -> Iterator[Path]:
    """The bin folder of a base install of the checkout. MODELCACHE_BENCH_BIN names one that is already made."""
    if made := os.environ.get("MODELCACHE_BENCH_BIN"):
        yield Path(made)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield make_venv(Path(folder), REPOSITORY)


@contextmanager
def new_project() -> Iterator[tuple[Project, ModelServer]]:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        yield Project(Path(folder), model.url), model


def timed(project: Project, *command: object, env: dict[str, str] | None = None) -> Callable[[], Cost]:
    """A function that runs the command in the project, and gives its wall time and peak memory."""

    def run() -> Cost:
        with tempfile.TemporaryFile() as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=project.path,
                env={**project.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                raise SystemExit(f"{command} failed:\n{errors.read().decode()}")
        return Cost(seconds, usage.ru_maxrss / 1000)

    return run


def side_by_side(rounds: int, *contenders: Callable[[], Cost]) -> list[Cost]:
    """Each one's median. They take turns, after one warm-up, so that noise on the machine falls on all alike."""
    samples = [[contender() for contender in contenders] for _ in range(rounds + 1)][1:]
    return [Cost(*map(statistics.median, zip(*column, strict=True))) for column in zip(*samples, strict=True)]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
