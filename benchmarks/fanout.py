"""--each: a warm run beside a plain loop, and parallel misses beside the ideal."""

import hashlib
import json
import math
import random
import sysconfig
from pathlib import Path

from harness import heading, installed, ms, new_project, row, side_by_side, timed

PLAIN_LOOP = """
import glob, hashlib, json
for path in sorted(glob.glob("files/**/*.txt", recursive=True)):
    with open(path, "rb") as file:
        key = hashlib.sha256(file.read()).hexdigest()
    with open(f"plain/{key}.json", "rb") as file:
        json.load(file)
"""
EACH = ("run", "builtin:release-notes", "--each", "files/**/*.txt", "--json")
MISSES, JOBS, MODEL_SECONDS = 200, 16, 0.1


def real_source(size: int) -> str:
    """That many characters of Python's standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted([*library.glob("*.py"), *library.glob("[a-r]*/*.py")])
    text = "".join(path.read_text(encoding="utf-8", errors="ignore") for path in files).replace("\0", "")
    return (text * (size // len(text) + 1))[:size]


def write_files(project, count: int, size: int) -> None:
    source, chance = real_source(4_000_000), random.Random(count)
    for number in range(count):
        start = chance.randrange(len(source) - size)
        text = f"File {number}\n{source[start : start + size]}"
        project.write(f"files/{number % 100}/{number}.txt", text)
        entry = {"created_at": "2027-01-01T00:00:00Z", "response": {"answer": f"reply {number}"}}
        project.write(f"plain/{hashlib.sha256(text.encode()).hexdigest()}.json", json.dumps(entry))


def warm(programs: Path, count: int, size: int) -> None:
    with new_project() as (project, model):
        write_files(project, count, size)
        timed(project, programs / "modelcache", *EACH, "--jobs", 2)()
        loop = timed(project, programs / "python", "-c", PLAIN_LOOP)
        plain, ours = side_by_side(5, loop, timed(project, programs / "modelcache", *EACH))
        assert model.calls == count, "every timed item must be a hit"
    row(
        f"{count:,} warm files of {size:,} bytes",
        ms(ours),
        f"plain loop, {ms(plain)}",
        f"{ours / plain:.2f}x",
        "5x",
    )


def cold(programs: Path) -> None:
    with new_project() as (project, model):
        write_files(project, MISSES, 1000)
        model.delay = MODEL_SECONDS
        (ours,) = side_by_side(5, timed(project, programs / "modelcache", *EACH, "--jobs", JOBS, "--refresh"))
        assert model.calls == 6 * MISSES
    ideal = math.ceil(MISSES / JOBS) * MODEL_SECONDS
    name = f"{MISSES} misses, {MODEL_SECONDS * 1000:.0f} ms model, `--jobs {JOBS}`"
    row(name, ms(ours), f"ideal, {ms(ideal)}", f"{ours / ideal:.2f}x", "1.5x")


def main() -> None:
    heading("Fan-out", "Time", "Beside", "Ratio", "Target")
    with installed() as programs:
        warm(programs, 10_000, 200)
        warm(programs, 10_000, 2_000)
        cold(programs)


if __name__ == "__main__":
    main()
