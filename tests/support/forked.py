"""The command for searches, which run it very often. Each run is a fork of a process that has done the imports."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib import import_module

from support.project import REPOSITORY, Project, Result

_PRELOADED = ("cli.main", "cli.run", "cli.documents", "cli.rows", "run.asking", "run.long_diffs", "upstream.client")


class ForkedProject(Project):
    def run(self, *args, env=None, exits=0):
        args, streams = ["run", *map(str, args)], [self.home / "stdout", self.home / "stderr"]
        job = [args, {**self.env, **(env or {})}, str(self.path), *map(str, streams)]
        print(json.dumps(job), file=_parent().stdin, flush=True)
        result = Result(args, int(_parent().stdout.readline()), *(path.read_bytes().decode() for path in streams))
        assert "Traceback" not in result.stderr, result.stderr
        assert exits in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
        return result


@cache
def _parent():
    """It ends with the tests, when its stdin is closed."""
    command, pipes = [sys.executable, "-m", "support.forked"], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=REPOSITORY / "tests", env={"LANG": "C.UTF-8"}, text=True, **pipes)


def _become_command(args, env, folder, stdout, stderr):
    os.chdir(folder)
    os.environ.update(env)
    for number, (path, mode) in enumerate([(os.devnull, "rb"), (stdout, "wb"), (stderr, "wb")]):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    sys.argv = ["modelcache", *args]
    import_module("modelcache.__main__").main()


if __name__ == "__main__":
    for name in (*(f"modelcache.{name}" for name in _PRELOADED), "jsonschema", "filelock", "yaml"):
        import_module(name)
    for line in sys.stdin:
        if not (child := os.fork()):
            _become_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
