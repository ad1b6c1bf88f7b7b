"""This project's own .gitlab-ci.yml."""

from support.gitlab_ci import Pipeline, check_schema
from support.project import REPOSITORY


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
