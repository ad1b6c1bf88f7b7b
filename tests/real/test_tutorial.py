"""The tutorial, word for word: its commands in one shell, and then the pipeline that they leave."""

import os
import re
import shutil

from support import tools
from support.checkout import commit_source, pip_variables
from support.docs import as_pattern, examples
from support.gitlab_ci import Pipeline, check_schema
from support.project import REPOSITORY, SCRIPTS, Project

NEXT_STEP = "--- next step ---"


def review(request):
    labels = re.findall(r"(?m)^(@\d+) \+.*prices\[1:\]", request.prompt)
    return {"findings": [{"location": at, "severity": "major", "message": "It skips a price."} for at in labels]}


def steps():
    """Each step's commands, and the lines that the page shows it to print."""
    page = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```$", page):
        if language == "sh":
            yield block, []
        else:
            yield from ((command, shown) for command, *shown in map(str.splitlines, re.split(r"(?m)^\$ ", block)[1:]))


def shows(output, line):
    return re.search(rf"(?m){as_pattern(line)}$", output)


def test_the_tutorial(project, model, tmp_path_factory):
    source = Project(tmp_path_factory.mktemp("source"), model.url)
    commit_source(source)
    package = f"git+file://{source.path}"
    model.default = review
    # The reader has Python, but no modelcache yet, and has named no model.
    (project.home / "python3").symlink_to(os.path.realpath(SCRIPTS / "python"))
    others = [folder for folder in os.get_exec_path() if not shutil.which("modelcache", path=folder)]
    project.env["PATH"] = os.pathsep.join([str(project.home), *others])
    env = {**pip_variables(), **project.env, "MODELCACHE_MODEL": ""}

    script = f"\necho '{NEXT_STEP}'\n".join(commands for commands, _ in steps())
    script = script.replace("git+https://HOST/tools/modelcache.git", package)
    outputs = tools.run("sh", "-ec", script, env=env, cwd=project.path).split(NEXT_STEP)
    for (_, shown), output in zip(steps(), outputs, strict=True):
        assert all(shows(output, line) for line in shown), output
    assert model.calls == 3

    project.path /= "shop"
    check_schema(project.path / ".gitlab-ci.yml")
    pipeline = Pipeline(project)
    project.git("remote", "set-url", "origin", f"file://{project.path}")
    # To save two more installs, the job runs the reader's copy. test_component.py tests the job's own install.
    project.env["PATH"] += f"{os.pathsep}{project.path.parent / 'modelcache-env' / 'bin'}"
    variables = {"MODELCACHE_PACKAGE": "--help", "OPENAI_API_KEY": "KEY"}
    assert "0 hits, 2 misses" in pipeline.run("modelcache-review", variables=variables)
    (retry,) = examples("tutorial.md", "text")
    assert shows(pipeline.run("modelcache-review", variables=variables), retry)
    assert model.calls == 5
