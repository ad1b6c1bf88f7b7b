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

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.model_server import ModelServer  # noqa: E402
from support.project import Project  # noqa: E402

ONLY_LOOPBACK = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
# A child's peak memory starts at its parent's, so a small process must stand between it and the benchmark.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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


def execute(project: Project, *command: object, env: dict[str, str] | None = None, **streams: int) -> bytes:
    words, variables = [str(word) for word in command], {**project.env, **(env or {})}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **streams}
    done = subprocess.run(words, cwd=project.path, env=variables, **streams)
    if done.returncode:
        raise SystemExit(f"{words} failed:\n{done.stderr.decode()}")
    return done.stdout


def timed(project: Project, *command: object, env: dict[str, str] | None = None) -> Callable[[], float]:
    """A function that runs the command in the project, and gives its wall time in seconds."""

    def run() -> float:
        started = time.perf_counter()
        execute(project, *command, env=env)
        return time.perf_counter() - started

    return run


def peak_megabytes(project: Project, *command: object) -> float:
    return int(execute(project, sys.executable, "-c", PEAK_OF_CHILD, *command, stdout=subprocess.PIPE)) / 1000


def side_by_side(rounds: int, *contenders: Callable[[], float]) -> list[float]:
    """Each one's median. They take turns, after one warm-up, so that noise on the machine falls on all alike."""
    samples = [[contender() for contender in contenders] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
