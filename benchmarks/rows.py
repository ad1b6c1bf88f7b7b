"""--split rows: CPU time and peak memory as a table grows."""

import csv
import re
import subprocess
import sys
from pathlib import Path

from harness import execute, heading, installed, new_project, row

# A child's peak memory starts at its parent's, so a small process must stand between it and the benchmark.
USAGE_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
RUN = ("run", "--prompt", "Name the topic: {{ row.text }}", "--split", "rows", "--pack", "--input", "t.csv")
TEXT = "The export stops halfway, and the page says that all went well. " * 3


def numbers(request) -> dict[str, str]:
    return dict(re.findall(r"=== (item\d+)\n.*Ticket (\d+)", request.prompt))


def measure(programs: Path, count: int) -> None:
    with new_project() as (project, model):
        model.default = numbers
        project.write("t.csv", "id,text\n" + "".join(f'{n},"Ticket {n}. {TEXT}"\n' for n in range(count)))
        size = f"{count:,} rows, {(project.path / 't.csv').stat().st_size / 1e6:.0f} MB"
        for state in ("cold", "warm"):
            before, command = model.calls, (programs / "modelcache", *RUN, "--output", "out.csv")
            usage = execute(project, sys.executable, "-c", USAGE_OF_CHILD, *command, stdout=subprocess.PIPE)
            seconds, kilobytes = map(float, usage.split())
            with open(project.path / "out.csv", newline="") as written:
                assert [each["response"] for each in csv.DictReader(written)] == list(map(str, range(count)))
            row(size, state, f"{model.calls - before:,}", f"{seconds:.1f} s", f"{kilobytes / 1000:.0f} MB")


def main() -> None:
    heading("Table", "Cache", "Calls", "CPU time", "Peak memory")
    with installed() as programs:
        for count in (10_000, 100_000):
            measure(programs, count)


if __name__ == "__main__":
    main()
