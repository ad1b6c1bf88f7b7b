"""The GitHub Action: its shell steps for real, around a stand-in for the runner and for GitHub's cache."""

import json
import re
import shlex
import shutil
import sys

import pytest
import yaml

from support import tools
from support.checkout import pip_variables
from support.docs import examples
from support.gate import GateProcess
from support.gitlab_ci import SHOW_REMOTE
from support.model_server import Response
from support.project import REPOSITORY, SCRIPTS
from support.reviewing import Branch, find_bugs

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text(encoding="utf-8"))


class Runner:
    def __init__(self, project):
        self.project = project
        self.caches = {}
        self.runs = 0
        self.python, self.scripts = sys.executable, SCRIPTS

    def run(self, *, installs=False, **inputs):
        """One job on a fresh runner. Returns the action's outputs."""
        self.runs += 1
        self.temp = self.project.home / f"run {self.runs}"
        self.temp.mkdir()
        shutil.rmtree(self.project.cache, ignore_errors=True)
        self.log, self.failed = "", False
        self.values = {
            **{f"inputs.{name}": inputs.get(name, each["default"]) for name, each in ACTION["inputs"].items()},
            **{"github.job": "job", "github.run_id": str(self.runs)},
            **{"runner.temp": str(self.temp), "strategy.job-index": "0"},
            **{"runner.os": "Linux", "runner.arch": "X64", "steps.python.outputs.python-version": "3"},
            "steps.python.outputs.python-path": str(self.python),
        }
        for step in ACTION["runs"]["steps"]:
            if self.failed and not step.get("if", "").startswith("always()"):
                continue
            wanted = re.fullmatch(r"(\S+) == '(\w+)'", step.get("if", ""))
            if wanted and self.values.get(wanted[1]) != wanted[2]:
                continue
            if step.get("id") == "install" and not installs:
                outputs = {"home": str(self.temp), "bin": str(self.scripts), "name": "x"}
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

    def _folder(self, step):
        return self.project.path / self._fill(step["with"]["path"])

    def _action(self, step):
        if step["uses"].startswith("actions/cache/restore@"):
            prefix = self._fill(step["with"]["restore-keys"])
            if found := [folder for key, folder in self.caches.items() if key.startswith(prefix)]:
                shutil.copytree(found[-1], self._folder(step))
            return {"cache-primary-key": self._fill(step["with"]["key"])}
        if step["uses"].startswith("actions/cache/save@") and self._folder(step).exists():
            saved = shutil.copytree(self._folder(step), self.temp / f"cache {len(self.caches)}")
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
            **{"GITHUB_ENV": str(self.temp / "env"), "GITHUB_PATH": str(self.temp / "env")},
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
    second = runner.run(installs=True)
    assert "modelcache was taken from the cache" in runner.log
    assert sum(key.startswith("modelcache-install/") for key in runner.caches) == 1, "a copy is saved only when new"
    assert (second["hits"], second["misses"], model.calls) == ("2", "0", 2)
    assert runner.summary.startswith(read(second["markdown-file"]))
    assert "line 20: `A bug at a.py:20.`" in runner.summary and "| Hits | 2 |" in runner.summary


@pytest.mark.parametrize("given, used", [("", "git+file:///own"), ("git+file:///$(id) x", "git+file:///$(id) x")])
def test_the_remote_and_the_signing_key_arrive_as_variables(runner, project, given, used):
    runner.scripts = project.home
    (program := project.home / "modelcache").write_text(SHOW_REMOTE)
    program.chmod(0o755)
    project.env |= {"MODELCACHE_REMOTE": "git+file:///own", "MODELCACHE_SIGNING_KEY": "key"}
    runner.run(remote=given)
    assert f"remote {used}, key key, arguments run" in runner.log and runner.log.count("git+file") == 1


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


@pytest.mark.parametrize("folder", ["my answers", "../outside", "~/answers"])
def test_uses_and_caches_the_folder_that_the_job_names(runner, project, model, folder):
    project.env["MODELCACHE_DIR"] = folder
    path = project.path / folder.replace("~", str(project.home))
    for hits in "01":
        assert runner.run(task="release-notes")["hits"] == hits
        assert list(path.glob("*.json")) and not project.cache.exists()
        assert ".." not in runner.values["steps.job.outputs.folder"], "GitHub's cache refuses such a path"
        shutil.rmtree(path)


def test_python_finds_its_library_and_the_jobs_environment_stays(runner, project, model):
    """The stand-ins start only as a Python does that was built for another folder."""
    runner.scripts = project.home / "tool cache/bin"
    runner.python = runner.scripts / "python"
    runner.scripts.mkdir(parents=True)
    project.env["LD_LIBRARY_PATH"] = "/the/jobs/own"
    wanted = shlex.quote(f"{runner.scripts.parent}/lib:/the/jobs/own")
    for name, real in (("python", sys.executable), ("modelcache", SCRIPTS / "modelcache")):
        script = f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = {wanted} ] || exit 127\nexec {shlex.quote(str(real))} "$@"\n'
        (runner.scripts / name).write_text(script)
        (runner.scripts / name).chmod(0o755)
    for installs in (False, True):
        outputs = runner.run(task="release-notes", installs=installs)
        assert (outputs["exit-code"], outputs["hits"], runner.failed) == ("0", str(int(installs)), False)
        assert not (runner.temp / "env").exists()


def pull_request(project, head="fork/shop", event="pull_request", actor="someone"):
    """`head` is None once a fork has been deleted."""
    ends = {
        "head": {"sha": project.git("rev-parse", "HEAD"), "repo": head and {"full_name": head}},
        "base": {"sha": project.git("rev-parse", "main"), "repo": {"full_name": "owner/shop"}},
    }
    (path := project.home / "event.json").write_text(json.dumps({"pull_request": ends}))
    project.env |= {"GITHUB_EVENT_PATH": str(path), "GITHUB_EVENT_NAME": event, "GITHUB_ACTOR": actor}


def needs_a_key(project, key="", setting='key_variable = "TEAM_KEY"'):
    """GitHub gives a secret that it withholds as an empty variable."""
    project.configure(
        f'[routes.team]\nmodel = "openai/test-model"\nbase_url = "{project.env["OPENAI_BASE_URL"]}"\n{setting}'
    )
    project.env |= {"MODELCACHE_MODEL": "team", "TEAM_KEY": key}


@pytest.mark.parametrize(
    "event, is_skipped",
    [
        ({}, True),
        ({"head": None}, True),
        ({"head": "owner/shop", "actor": "dependabot[bot]"}, True),
        ({"head": "owner/shop"}, False),
        ({"event": "pull_request_target"}, False),
        (None, False),
    ],
)
def test_a_missing_key_is_excused_only_where_github_withholds_it(runner, project, model, event, is_skipped):
    needs_a_key(project)
    if event is not None:
        pull_request(project, **event)
    outputs = runner.run()
    assert (outputs["exit-code"], outputs["skipped"], model.calls) == ("2", json.dumps(is_skipped), 0)
    assert [not runner.failed, "::warning::Skipped" in runner.log, "Skipped" in runner.summary] == [is_skipped] * 3


def test_a_fork_is_shown_its_hits(runner, project, model):
    model.default = find_bugs
    needs_a_key(project, "a-key-for-the-team")
    runner.run(args="--exclude b.py")
    needs_a_key(project)
    pull_request(project)
    assert (runner.run()["skipped"], runner.failed, model.calls) == ("true", False, 1)
    assert "line 20: `A bug at a.py:20.`" in runner.summary and "b.py" in runner.summary


def test_a_fork_without_a_headers_secret_is_skipped(runner, project):
    needs_a_key(project, setting='headers = { x-api-key = "${TEAM_KEY}" }')
    pull_request(project)
    assert (runner.run()["skipped"], runner.failed) == ("true", False)


@pytest.mark.parametrize("key, status, is_skipped", [("", 401, True), ("a-wrong-key", 401, False), ("", 400, False)])
def test_a_fork_is_excused_no_failure_but_that_of_an_empty_key(runner, project, model, key, status, is_skipped):
    pull_request(project)
    project.env["OPENAI_API_KEY"] = key
    model.default = Response({}, status)
    assert (runner.run()["skipped"], runner.failed) == (json.dumps(is_skipped), not is_skipped)


def test_a_fork_asks_a_server_that_needs_no_key(runner, project, model):
    pull_request(project)
    model.default = find_bugs
    assert (runner.run()["skipped"], runner.failed, model.calls) == ("false", False, 2)


def test_a_fork_asks_a_gate_unless_it_lacks_the_token(runner, project, model):
    model.default = find_bugs
    token = "a-token-for-the-gate-0123456789"
    with GateProcess(project, env={"GATE_TOKEN": token}) as gate:
        pull_request(project)
        del project.env["MODELCACHE_MODEL"]
        for given, skipped, calls in (("", "true", 0), (token, "false", 2)):
            project.env |= {"GATE_URL": gate.url, "GATE_TOKEN": given}
            assert (runner.run()["skipped"], runner.failed, model.calls) == (skipped, False, calls), runner.log


def test_include_fail_on_and_sarif(runner, project, model):
    model.default = find_bugs
    outputs = runner.run(**{"include": "*.py\n!b*", "fail-on": "major", "sarif": "my review.sarif"})
    assert (outputs["exit-code"], runner.failed, model.calls) == ("7", True, 1)
    assert "\n::warning file=a.py,line=20," in runner.log
    assert len(json.loads(read(outputs["response-file"]))["findings"]) == 1
    assert len(json.loads(read(project.path / "my review.sarif"))["runs"][0]["results"]) == 1


@pytest.mark.parametrize("inputs", [{"fail-on": "major"}, {"args": "--fail-on major"}])
def test_a_fork_without_a_key_does_not_pass_fail_on(runner, project, inputs):
    needs_a_key(project)
    pull_request(project)
    assert (runner.run(**inputs)["skipped"], runner.failed) == ("true", True)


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
