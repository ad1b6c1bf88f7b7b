"""The package as users get it: in a new venv, with only its declared dependencies, away from its source."""

import json
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import tools

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def wheel(clone):
    tools.run(*PIP, "wheel", "--no-deps", "--wheel-dir", clone.home, clone.path)
    (built,) = clone.home.glob("*.whl")
    return built


def git_url(clone):
    return f"git+{clone.path.as_uri()}@main"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_package_runs_a_builtin_prompt(clone, model, tmp_path, source):
    folder = tmp_path / "venv"
    venv.create(folder, symlinks=sys.platform != "win32")
    tools.run(*PIP, "--python", folder, "install", "--no-compile", source(clone))
    shutil.move(clone.path, tmp_path / "out-of-reach")
    clone.path.mkdir()
    program = Path(sysconfig.get_path("scripts", "venv", {"base": folder}), "modelcache")
    ask = (program, "run", "builtin:release-notes", "--input", clone.write("changes.txt", "- Add CSV export"), "--json")

    first, second = (json.loads(tools.run(*ask, cwd=clone.path, env=clone.env, stderr=None)) for _ in range(2))

    assert (first["hit"], second["hit"]) == (False, True)
    assert second["response"] == {"answer": "reply 1"}
    assert model.calls == 1
    assert "- Add CSV export" in model.requests[0].prompt
