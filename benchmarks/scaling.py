"""Each command on a small input and on larger ones, as a whole process."""

import hashlib
import time
from contextlib import ExitStack
from pathlib import Path

from fanout import real_source, write_files
from harness import heading, installed, ms, new_project, peak_megabytes, row, side_by_side, timed

from modelcache.cache.entry import decode_entry
from support.translator import answering

NOTES = ("run", "builtin:release-notes", "--input", "input.txt")
ROUNDS = 5


def report(name: str, sizes: list[str], times: list[float], peaks: list[float]) -> None:
    row(name, " / ".join(sizes), " / ".join(map(ms, times)), " / ".join(f"{peak:.0f}" for peak in peaks))


def compare(name: str, sizes: list[str], projects: list, *command: object, rounds: int = ROUNDS) -> None:
    times = side_by_side(rounds, *(timed(project, *command) for project in projects))
    report(name, sizes, times, [peak_megabytes(project, *command) for project in projects])


def by_input_size(modelcache: Path, make) -> None:
    sizes = {"1 KB": 1000, "750 KB": 750_000, "7.5 MB": 7_500_000}
    projects = [make() for _ in sizes]
    for project, size in zip(projects, sizes.values(), strict=True):
        project.write("input.txt", real_source(size))
        project.write("job.log", "".join(f"\x1b[32m{line}\x1b[0m\n" for line in real_source(size * 10).splitlines()))
    for name, flags in {"miss": ["--refresh"], "hit": [], "`--explain-key`": ["--explain-key"]}.items():
        compare(name, list(sizes), projects, modelcache, *NOTES, *flags)
    log = ("run", "builtin:explain-failure", "--job-log", "job.log")
    compare("`--job-log` hit", ["10 KB", "7.5 MB", "75 MB"], projects, modelcache, *log)


def by_files(modelcache: Path, make, model) -> None:
    counts = (3, 300, 3000)
    projects = [make() for _ in counts]
    for project, count in zip(projects, counts, strict=True):
        write_files(project, count, 2000)
        project.git("init", "--initial-branch=main")
        project.git("add", "files")
        project.git("commit", "-m", "Before")
        for path in project.path.glob("files/*/*"):
            lines = path.read_text().splitlines()
            path.write_text("\n".join([*lines[:10], f"changed = {path.stem}", *lines[12:]]))
        project.git("commit", "-am", "After")
    sizes = [f"{count:,}" for count in counts]
    compare("`--each` hits, by files", sizes, projects, modelcache, *NOTES[:2], "--each", "files/*/*")
    model.default = {"findings": []}
    review = ("run", "builtin:review", "--diff", "--base", "HEAD~", "--head", "HEAD")
    compare("`--diff` hit", sizes, projects, modelcache, *review)
    compare("`--diff --each-file` hits", sizes, projects, modelcache, *review, "--each-file")


def by_entries(modelcache: Path, make) -> None:
    counts = (100, 10_000, 100_000)
    projects = [make() for _ in counts]
    for project, count in zip(projects, counts, strict=True):
        project.write("input.txt", real_source(1000))
        timed(project, modelcache, *NOTES)()
        (first,) = project.entries()
        entry = decode_entry(first.read_bytes(), first.stem)
        for number in range(count - 1):
            key = hashlib.sha256(b"%d" % number).hexdigest()
            (project.cache / f"{key}.json").write_bytes(entry._replace(key=key).encode())
    sizes = [f"{count:,}" for count in counts]
    compare("hit, by entries", sizes, projects, modelcache, *NOTES, rounds=30)

    def new_question(project):
        return lambda: timed(project, modelcache, "run", "--prompt", time.time_ns())()

    peaks = [peak_megabytes(project, modelcache, "run", "--prompt", "new") for project in projects]
    report("miss", sizes, side_by_side(15, *map(new_question, projects)), peaks)
    for command in ("gc", "ls", "stats"):
        compare(f"`{command}`", sizes, projects, modelcache, command, rounds=3)


def by_pieces(modelcache: Path, make, model) -> None:
    counts, model.default = (100, 1000, 10_000), answering(str)
    projects, sizes = [make() for _ in counts], [f"{count:,}" for count in counts]
    for project, count in zip(projects, counts, strict=True):
        texts = [f"Step {number} saves the file, and then shows it to the reader." for number in range(count)]
        project.write("en.md", "".join(f"{text}\n\n" for text in texts))
        project.write("en.json", {f"step{number}": text for number, text in enumerate(texts)})
    for mode, name in (("markdown", "en.md"), ("strings", "en.json")):
        command = (modelcache, "run", "builtin:translate", "--var", "lang=de", "--input", name)
        compare(f"`--split {mode}` misses, by pieces", sizes, projects, *command, "--refresh", rounds=1)
        compare("hits from the cache", sizes, projects, *command, rounds=3)
        compare("hits from the output", sizes, projects, *command, "--output", f"de/{name}", rounds=3)
    routes = ("--model", "openai/other,openai/test-model")
    compare("hits on the second of two routes", sizes, projects, *command, *routes, rounds=3)


def main() -> None:
    heading("Command", "Sizes", "Time", "Peak MB")
    with installed() as programs, new_project() as (_, model), ExitStack() as projects:

        def make():
            project, _ = projects.enter_context(new_project())
            project.env["OPENAI_BASE_URL"] = model.url
            return project

        by_input_size(programs / "modelcache", make)
        by_entries(programs / "modelcache", make)
        by_files(programs / "modelcache", make, model)
        by_pieces(programs / "modelcache", make, model)


if __name__ == "__main__":
    main()
