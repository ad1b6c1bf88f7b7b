"""The GitHub Action: its shell steps for real, around a stand-in for the runner and for GitHub's cache."""

import json
import re
import shutil
import sys

import pytest
import yaml

from support import tools
from support.checkout import pip_variables
from support.docs import examples
from support.model_server import Response
from support.project import REPOSITORY, SCRIPTS
from support.reviewing import Branch, find_bugs

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text(encoding="utf-8"))


class Runner:
    def __init__(self, project):
        self.project = project
        self.caches = {}
        self.runs = 0

    def run(self, *, installs=False, **inputs):
        """One job on a fresh runner. Returns the action's outputs."""
        self.runs += 1
        self.temp = self.project.home / f"run {self.runs}"
        self.temp.mkdir()
        shutil.rmtree(self.project.cache, ignore_errors=True)
        self.log, self.failed = "", False
        self.values = {
            **{f"inputs.{name}": inputs.get(name, each["default"]) for name, each in ACTION["inputs"].items()},
            **{"github.job": "job", "github.run_id": str(self.runs), "github.workspace": str(self.project.path)},
            **{"runner.temp": str(self.temp), "strategy.job-index": "0"},
            "steps.python.outputs.python-path": sys.executable,
        }
        for step in ACTION["runs"]["steps"]:
            if self.failed and not step.get("if", "").startswith("always()"):
                continue
            if step.get("id") == "install" and not installs:
                outputs = {"home": str(self.temp), "bin": str(SCRIPTS), "name": "x"}
            else:
                outputs = self._shell(step) if "run" in step else self._action(step)
            self.values.update({f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()})
        if self.failed and "steps.run.outputs.exit-code" not in self.values:
            return {}
        return {name: self._fill(output["value"]) for name, output in ACTION["outputs"].items()}

    @property
    def summary(self):
        return (self.temp / "summary").read_text()

    def _fill(self, text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda match: self.values[match[1]], text)

    def _action(self, step):
        if step["uses"].startswith("actions/cache/restore@"):
            prefix = self._fill(step["with"]["restore-keys"])
            if found := [folder for key, folder in self.caches.items() if key.startswith(prefix)]:
                shutil.copytree(found[-1], self.project.path / step["with"]["path"])
            return {"cache-primary-key": self._fill(step["with"]["key"])}
        if step["uses"].startswith("actions/cache/save@") and self.project.cache.exists():
            saved = shutil.copytree(self.project.path / step["with"]["path"], self.temp / "cache")
            self.caches.setdefault(self._fill(step["with"]["key"]), saved)
        return {}

    def _shell(self, step):
        output = self.temp / f"{step['id']}.output"
        output.touch()
        env = {
            **pip_variables(),
            **self.project.env,
            **{"CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": str(self.runs), "RUNNER_OS": "Linux"},
            **{"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(self.temp / "summary")},
            **{"GITHUB_ACTION_PATH": str(REPOSITORY), "RUNNER_TEMP": str(self.temp)},
            **{name: self._fill(value) for name, value in step["env"].items()},
        }
        script = 'bash --noprofile --norc -eo pipefail -c "$1"; echo "exit $?"'
        log = tools.run("sh", "-c", script, "sh", step["run"], cwd=self.project.path, env=env)
        self.log += log
        self.failed |= not log.endswith("exit 0\n")
        return dict(line.split("=", 1) for line in output.read_text().splitlines())


@pytest.fixture
def runner(project):
    Branch(project)
    return Runner(project)


def read(path):
    with open(path, encoding="utf-8") as stream:
        return stream.read()


def test_installs_itself_reviews_and_hits_in_the_next_run(runner, model):
    model.default = find_bugs
    first = runner.run(installs=True)
    assert (first["exit-code"], first["hits"], first["misses"], runner.failed) == ("0", "0", "2", False)
    assert [found["location"] for found in json.loads(read(first["response-file"]))["findings"]] == [
        "a.py:20",
        "b.py:5",
    ]
    installed = runner.values["steps.install.outputs.bin"]
    assert "prompt.schema.json" in tools.run(f"{installed}/modelcache", "init", cwd=runner.temp), "it is in the wheel"
    second = runner.run()
    assert (second["hits"], second["misses"], model.calls) == ("2", "0", 2)
    assert runner.summary.startswith(read(second["markdown-file"]))
    assert "`a.py:20`" in runner.summary and "| Hits | 2 |" in runner.summary


def test_a_failed_run_keeps_what_it_paid_for(runner, model):
    model.default = lambda request: Response({}, 400) if "b.py" in request.prompt else find_bugs(request)
    assert runner.run()["exit-code"] == "3"
    assert runner.failed and "Incomplete" in runner.summary
    model.default = find_bugs
    assert [runner.run()["hits"] for _ in range(2)] == ["1", "2"]


def test_a_used_up_quota_is_a_warning(runner, model):
    model.default = Response({"error": {"type": "insufficient_quota", "message": "No credit."}}, 429)
    assert runner.run(task="release-notes")["exit-code"] == "6"
    assert not runner.failed and "::warning::" in runner.log and "### Failed" in runner.summary


def test_release_notes_come_as_a_file_and_never_as_a_command(runner, model):
    model.default = {"answer": "::error::Notes\nhits=9"}
    outputs = runner.run(task="release-notes")
    assert (read(outputs["response-file"]), outputs["hits"]) == ("::error::Notes\nhits=9\n", "0")
    assert "::error::" not in runner.log


def test_no_input_is_read_as_code(runner, project, model):
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    trap, prompt = "$(id);`id`'\"*", project.write("-a b;c.md", "Hello {{ name }} {{ glob }}")
    runner.run(task="custom", prompt=prompt, model="openai/a'b;c", args=f"--var name={trap}\n--var glob=*")
    assert (model.requests[0].body["model"], model.requests[0].prompt) == ("a'b;c", f"Hello {trap} *")


def test_an_unknown_task_fails(runner, model):
    runner.run(task="reveiw")
    assert runner.failed and "must be review" in runner.log and model.calls == 0


def test_passes_actionlint_and_githubs_schema(project):
    tools.run(tools.find("check-jsonschema"), "--builtin-schema", "vendor.github-actions", REPOSITORY / "action.yml")
    project.git("init")
    shutil.copy(REPOSITORY / "action.yml", project.path)
    for number, workflow in enumerate(examples("github.md", "yaml")):
        project.write(f".github/workflows/{number}.yml", workflow.replace("OWNER/modelcache@main", "./"))
    # actionlint reads the steps of workflows only, so the action's are put in one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    project.write(".github/workflows/steps.yml", yaml.safe_dump(workflow))
    tools.run(tools.find("actionlint"), cwd=project.path)
