"""This project's own .gitlab-ci.yml."""

import re

from support.gitlab_ci import Pipeline, check_schema
from support.project import REPOSITORY
from support.repository import Repository


def test_pipeline_meets_gitlabs_schema():
    check_schema(REPOSITORY / ".gitlab-ci.yml")


def test_release_notes_job_pays_once_for_two_pipelines(clone, model):
    pipeline = Pipeline(clone)
    clone.git("tag", "v1")
    clone.git("commit", "--allow-empty", "-m", "Add CSV export")
    notes = pipeline.artifact("release-notes", "release-notes.md")
    model.script({"answer": "Reports can be exported."})

    first = pipeline.run("release-notes")
    notes.unlink()
    second = pipeline.run("release-notes")

    assert "modelcache: miss" in first
    assert "modelcache: hit" in second
    assert model.calls == 1
    assert notes.read_text().strip() == "Reports can be exported."
    assert model.requests[0].prompt.strip().endswith("\n\n- Add CSV export"), "only the commits since the tag"
    assert not clone.cache.exists(), "the answer must have come through GitLab's cache"


def test_the_readmes_job_reviews_once_and_then_hits(project, model):
    (job,) = re.findall(r"(?s)```yaml\n(.*?)```", (REPOSITORY / "README.md").read_text(encoding="utf-8"))
    repo = Repository(project)
    repo.commit({".gitlab-ci.yml": job})
    base = project.git("rev-parse", "HEAD")
    repo.branch("feature")
    repo.commit({"a.py": "bug\n"})
    model.default = {"findings": [{"location": "@2", "severity": "major", "message": "A bug."}]}
    variables = {
        "CI_PIPELINE_SOURCE": "merge_request_event",
        "CI_MERGE_REQUEST_IID": "1",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        # The job runs in this environment, not in an image, and must not install into it.
        "MODELCACHE_PACKAGE": "--help",
    }
    pipeline = Pipeline(project)
    assert "0 hits, 1 miss" in pipeline.run("review", variables=variables)
    assert "1 hit, 0 misses" in pipeline.run("review", variables=variables)
    assert model.calls == 1
    check_schema(project.path / ".gitlab-ci.yml")
