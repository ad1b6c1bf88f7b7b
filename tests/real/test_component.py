"""The GitLab component, and the pipelines in the docs, under gitlab-ci-local."""

import json
import re
import shutil
from pathlib import Path
from string import Template

import pytest
import yaml

from modelcache.run.pack_plans import MAX_ITEMS
from support.checkout import commit_source
from support.docs import examples
from support.gitlab_api import GitLab
from support.gitlab_ci import COMPONENT, SHOW_REMOTE, TEMPLATE, Pipeline, check_schema, with_local_component
from support.model_server import Response
from support.project import REPOSITORY, Project
from support.repository import Repository
from support.reviewing import Branch, find_bugs, places
from support.translator import answering

HEADER, JOBS = COMPONENT[TEMPLATE].split("\n---\n")
REVIEW, NOTES, CUSTOM = "modelcache-review", "modelcache-release-notes", "modelcache-custom"
FAIL_LATE = f"""
{NOTES}:
  script:
    - !reference [.modelcache, script]
    - test -z "$FAIL_LATE"
"""


@pytest.fixture(autouse=True)
def artifacts_stay_out_of_the_checkout(project):
    project.env["GCL_ARTIFACTS_TO_SOURCE"] = "false"


def including(*inputs):
    return yaml.safe_dump({"include": [{"local": TEMPLATE, "inputs": each} for each in inputs]})


def recipe(heading):
    (text,) = examples("recipes.md", "yaml", heading)
    return with_local_component(text)


def merge_request(repository):
    return {
        "CI_PIPELINE_SOURCE": "merge_request_event",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": repository.git("merge-base", "main", "HEAD"),
    }


def report(pipeline, job=REVIEW):
    return json.loads(pipeline.artifact(job, "gl-code-quality-report.json").read_text())


def test_the_life_of_a_merge_request(project, model):
    for name in ("review", "release-notes"):
        project.modelcache("init", name)
    jobs = including(
        {"prompt": "prompts/review/v1.json", "args": "--exclude prompts/"},
        {"prompt": "prompts/release-notes/v1.json", "task": "release-notes"},
    )
    branch = Branch(project, {**COMPONENT, ".gitlab-ci.yml": jobs + FAIL_LATE})
    branch.git("tag", "v1", "main")
    pipeline = Pipeline(project)
    model.default = lambda request: find_bugs(request) if "@1 " in request.prompt else {"answer": request.prompt}

    def push(fails=(), **variables):
        """Run both jobs, and count the calls of each."""
        model.requests.clear()
        variables = {**merge_request(branch), "CI_COMMIT_TAG": "v2", "FAIL_LATE": "", **variables}
        # gitlab-ci-local's own exit code takes any failure of a job with allowed exit codes as allowed.
        push.log = pipeline.run(variables=variables, exits=None)
        verdicts = {job: verdict for verdict, job in re.findall(r"(?m)^ (PASS|WARN|FAIL)  (modelcache\S+)", push.log)}
        assert verdicts == {job: "FAIL" if job in fails else "PASS" for job in (REVIEW, NOTES)}, push.log
        reviews = sum("@1 " in request.prompt for request in model.requests)
        return reviews, model.calls - reviews

    assert push() == (2, 1)
    first = report(pipeline)
    assert places(first) == [("a.py", 20), ("b.py", 5)]
    assert "- Edit a.py\n- Edit b.py" in pipeline.artifact(NOTES, "release-notes.md").read_text()

    assert push() == (0, 0), "a retry"
    assert report(pipeline) == first
    assert re.search(rf"{REVIEW} +> Hits +2\n", push.log), "stats --job counts the retry alone"

    branch.rebase_ten_lines_down()
    branch.git("tag", "--force", "v1", "main")
    assert push() == (0, 0), "a rebase"
    assert places(report(pipeline)) == [("a.py", 30), ("b.py", 5)]
    assert [entry["fingerprint"] for entry in report(pipeline)] == [entry["fingerprint"] for entry in first]

    branch.write("b.py", (branch.path / "b.py").read_text().replace("second BUG", "mended"))
    branch.git("commit", "--all", "--amend", "--no-edit")
    assert push() == (1, 0), "one file edited"
    assert places(report(pipeline)) == [("a.py", 30)]

    for path in branch.path.glob("prompts/*/v1.json"):
        path.write_text(re.sub("Review this|You write", r"Take care. \g<0>", path.read_text()))
    branch.git("commit", "--all", "--amend", "--no-edit")
    assert push() == (2, 1), "the prompts edited"

    branch.edit("a.py", 1, "third BUG")
    branch.edit("b.py", 1, "fourth BUG")
    answer = model.default
    model.default = lambda request: Response({}, 400) if "fourth" in request.prompt else answer(request)
    assert push(fails=(REVIEW, NOTES), FAIL_LATE="yes") == (2, 1), "jobs that fail late"
    gaps = [entry for entry in report(pipeline) if entry["description"].startswith("Not reviewed")]
    assert [(entry["location"]["path"], entry["severity"]) for entry in gaps] == [
        ("b.py", "major"),
        ("prompts/release-notes/v1.json", "info"),
        ("prompts/review/v1.json", "info"),
    ]
    model.default = answer
    assert push() == (1, 0), "only the call that failed is made again"

    shutil.rmtree(project.path / ".gitlab-ci-local" / "cache" / f"modelcache-{REVIEW}-feature")
    assert push() == (2, 0), "the answers were in each job's own cache, and nowhere else"


def test_installs_from_the_package_input_and_reads_no_input_as_code(project, model, tmp_path):
    (tmp_path / "mirror").mkdir()
    commit_source(source := Project(tmp_path / "mirror", model.url))
    trap = f"$(touch${{IFS}}{tmp_path}/ran);`id`'\"*"
    inputs = {
        "package": f"git+{source.path.as_uri()}@main",
        "task": "custom",
        "model": "openai/a'b;c",
        "prompt": "a b;c.md",
    }
    inputs["args"] = f"--var name={trap.replace('$', '$$')}"
    Repository(project).commit({**COMPONENT, ".gitlab-ci.yml": including(inputs), "a b;c.md": "Hello {{ name }}"})
    pipeline = Pipeline(project)
    project.env["PATH"] = project.env["PATH"].partition(":")[2]
    pipeline.run()
    assert (model.requests[0].body["model"], model.requests[0].prompt) == ("a'b;c", f"Hello {trap}")
    assert not (tmp_path / "ran").exists()
    assert re.search("(?s)modelcache was taken from the cache.*modelcache: hit", pipeline.run())


def test_the_remote_arrives_as_a_variable_and_an_empty_input_leaves_the_jobs_own(project):
    (program := project.home / "modelcache").write_text(SHOW_REMOTE)
    program.chmod(0o755)
    project.env["PATH"] = f"{project.home}:{project.env['PATH']}"
    given = {"task": "custom", "job-prefix": "given", "remote": "git+http://job:$TOKEN@127.0.0.1/answers.git"}
    Repository(project).commit({**COMPONENT, ".gitlab-ci.yml": including({"task": "custom"}, given)})
    variables = {"MODELCACHE_REMOTE": "git+file:///own", "MODELCACHE_SIGNING_KEY": "key", "TOKEN": "t0ken"}
    assert dict(
        re.findall(r"(\S+) +> remote (.*), key key, arguments run\n", Pipeline(project).run(variables=variables))
    ) == {
        CUSTOM: "git+file:///own",
        "given-custom": "git+http://job:t0ken@127.0.0.1/answers.git",
    }


def test_the_default_branch_gives_an_empty_baseline_without_a_call(project, model):
    Repository(project).commit({**COMPONENT, ".gitlab-ci.yml": including({}, {"task": "release-notes"})})
    pipeline = Pipeline(project)
    log = pipeline.run(variables={"CI_DEFAULT_BRANCH": "main"})
    assert re.findall(r"PASS +(\S+)", log) == [f"{REVIEW}-baseline"]
    assert model.calls == 0


@pytest.mark.parametrize("task", ["review", "release-notes", "custom"])
def test_meets_gitlabs_schema(project, task):
    Repository(project).commit({**COMPONENT, ".gitlab-ci.yml": including({"task": task})})
    check_schema(project.path / project.write("expanded.yml", Pipeline(project).expanded()))


def test_the_header_and_the_hidden_jobs_meet_gitlabs_schema(project):
    """The expanded pipeline has neither the header nor what gitlab-ci-local does not implement."""
    check_schema(project.path / project.write("header.yml", HEADER))
    hidden = {name[1:]: job for name, job in yaml.safe_load(JOBS).items() if name.startswith(".")}
    check_schema(project.path / project.write("jobs.yml", hidden))


def test_recipe_review(project, model):
    branch = Branch(project, recipe("Review a merge request"))
    model.default = find_bugs
    with GitLab() as gitlab:
        Pipeline(project).run(variables={**merge_request(branch), **gitlab.env})
    assert "2 findings" in gitlab.note and "line 20: `A bug at a.py:20.`" in gitlab.note


def test_recipe_monorepo(project, model):
    branch = Branch(project, recipe("One part of a monorepo"))
    branch.commit({"services/api/a.py": "BUG\n", "libs/b.py": "fine\n"})
    model.default = lambda request: {"findings": [{"location": "@2", "severity": "critical", "message": "Bad."}]}
    pipeline = Pipeline(project)
    assert "FAIL  api-review" in pipeline.run(variables=merge_request(branch), exits=None)
    assert places(report(pipeline, "api-review")) == [("libs/b.py", 1), ("services/api/a.py", 1)]


def test_recipe_review_in_a_branch_pipeline(project, model):
    Branch(project, recipe("Review a merge request"))
    model.default = find_bugs
    pipeline = Pipeline(project)
    with GitLab() as gitlab:
        variables = {
            "CI_DEFAULT_BRANCH": "main",
            **{name: gitlab.env[name] for name in ("CI_API_V4_URL", "GITLAB_TOKEN")},
        }
        variables["CI_COMMIT_DEFAULT_BRANCH_BASE_SHA"] = project.git("rev-parse", "main")
        pipeline.run(variables=variables)
        assert (places(report(pipeline)), gitlab.notes) == ([("a.py", 20), ("b.py", 5)], [])
        # The scripted API knows its project by number alone. GitLab's takes a path in the same place.
        pipeline.run(variables={**variables, "CI_OPEN_MERGE_REQUESTS": "7!3,group/other!2"})
    assert "2 findings" in gitlab.note and model.calls == 2


@pytest.mark.parametrize("folder", ["my answers/", "$CI_PROJECT_DIR/.model-cache/inner", "~/answers"])
def test_uses_and_caches_the_folder_that_the_project_names(project, model, folder):
    jobs = including({"task": "custom", "args": "--prompt Hello"}) + yaml.safe_dump(
        {"variables": {"MODELCACHE_DIR": folder}}
    )
    jobs += f"""
{CUSTOM}:
  script:
    - !reference [.modelcache, script]
    - cd "$MODELCACHE_DIR" && ls *.json && echo "entries in $(basename "$PWD")"
"""
    Repository(project).commit({**COMPONENT, ".gitlab-ci.yml": jobs})
    pipeline = Pipeline(project)
    for verdict in ("miss", "hit"):
        log = pipeline.run()
        assert f"modelcache: {verdict}" in log and f"> entries in {Path(folder).name}\n" in log
        shutil.rmtree(project.home / "answers", ignore_errors=True)
    assert model.calls == 1


def test_a_committed_entry_is_not_copied_to_where_it_would_be_believed(project, model):
    project.run("--prompt", "Hello")
    repository = Repository(project)
    project.git("add", "--force", *project.entries())
    repository.commit({**COMPONENT, ".gitlab-ci.yml": including({"task": "custom", "args": "--prompt Hello"})})
    assert "> reply 2\n" in Pipeline(project).run(variables={"MODELCACHE_DIR": "answers"})


def test_recipe_release_notes_publishes_nothing_after_failed_tests(project, model):
    files = recipe("Release notes on a tag")
    Repository(project).commit({**files, ".gitlab-ci.yml": files[".gitlab-ci.yml"] + "test: {script: [exit 1]}\n"})
    log = Pipeline(project).run(variables={"CI_COMMIT_TAG": "v1", "CI_COMMIT_BRANCH": ""}, exits=1)
    assert f"PASS  {NOTES}" in log and not re.search(r"publish +>", log)


def test_recipe_release_notes(project, model):
    Repository(project).commit(recipe("Release notes on a tag"), "Add search")
    pipeline = Pipeline(project)
    pipeline.run(NOTES, variables={"CI_DEFAULT_BRANCH": "main"})
    # gitlab-ci-local ignores fallback_keys, so this does what a runner would do with them.
    cache = yaml.safe_load(JOBS)[".modelcache"]["cache"][0]
    names = {"CI_JOB_NAME_SLUG": NOTES, "CI_DEFAULT_BRANCH_SLUG": "main", "CI_COMMIT_REF_SLUG": "v1"}
    folder = project.path / ".gitlab-ci-local" / "cache"
    shutil.copytree(*(folder / Template(key).substitute(names) for key in (cache["fallback_keys"][0], cache["key"])))
    log = pipeline.run(variables={"CI_COMMIT_TAG": "v1", "CI_COMMIT_REF_SLUG": "v1", "CI_COMMIT_BRANCH": ""})
    assert re.search(r"publish +> reply 1\n", log)
    assert model.calls == 1


def test_recipe_translate(project, model):
    def page(number):
        return "".join(f"Page {number}, step {step}.\n\n" for step in range(MAX_ITEMS))

    pages = {f"docs/part{number % 2}/{number}.md": page(number) for number in range(25)}
    model.default = answering(str.upper)
    Repository(project).commit({**recipe("Translate docs on a small daily quota"), **pages})
    pipeline = Pipeline(project)
    for calls, verdict in ((20, "WARN"), (25, "PASS")):
        log = pipeline.run(variables={"CI_PIPELINE_SOURCE": "schedule"})
        assert f"{verdict}  {CUSTOM}" in log
        texts = [path.read_text() for path in pipeline.artifact(CUSTOM, "de").rglob("*.md")]
        assert (len(texts), sum(map(str.isupper, texts)), model.calls) == (25, calls, calls)


@pytest.mark.parametrize("source", ["recipe", "init"])
def test_a_failed_job_is_explained_from_gitlabs_own_log(project, model, source):
    files = recipe("Explain a failed job")
    if source == "init":
        files = {".gitlab-ci.yml": project.modelcache("init", "explain-failure").stdout}
    Repository(project).commit({**files, ".gitlab-ci.yml": f"test: {{script: [exit 1]}}\n{files['.gitlab-ci.yml']}"})
    pipeline = Pipeline(project)
    with GitLab() as gitlab:
        for day in (1, 2):
            log = f"2027-01-0{day}T10:00:00Z no module named cart at [MASKED]\n"
            jobs = [
                ("failed", False, "later"),
                ("failed", False, log),
                ("failed", True, "lint"),
                ("success", False, ""),
            ]
            gitlab.jobs = [
                {"id": 9 * day - place, "status": status, "allow_failure": allowed, "trace": trace}
                for place, (status, allowed, trace) in enumerate(jobs)
            ]
            output = pipeline.run(variables={**gitlab.env, "MODELCACHE_PACKAGE": "--help"}, exits=1)
            assert re.search(r"modelcache-\S+ +> reply 1\n", output)
    assert model.calls == 1 and "no module named cart at [MASKED]" in model.requests[0].prompt
    assert not list(project.path.glob(".gitlab-ci-local/artifacts/**/job.log"))


def test_the_job_that_init_prints(project, model):
    job = project.modelcache("init", "release-notes").stdout
    Repository(project).commit({".gitlab-ci.yml": job})
    check_schema(project.path / ".gitlab-ci.yml")
    pipeline = Pipeline(project)
    for _ in range(2):
        assert "> reply 1\n" in pipeline.run(variables={"MODELCACHE_PACKAGE": REPOSITORY, "MODELCACHE_DIR": "answers"})
