"""Finding and running the outside programs that scripts/with-tools installs."""

import shutil
import subprocess

from support.real import missing


def find(program):
    return shutil.which(program) or missing(f"{program} is not on PATH; run the tests under scripts/with-tools")


def run(*command, exits=0, **options):
    """Run a program to its end and return its stdout and stderr, interleaved. `exits=None` allows any code."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, encoding="utf-8", timeout=600, check=False, **{**streams, **options})
    assert exits in (None, done.returncode), f"exit {done.returncode}: {done.stdout}"
    return done.stdout
