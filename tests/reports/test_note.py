import re
import ssl

import pytest
import trustme
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from modelcache.reports.note import OUTDATED, as_note, marker
from modelcache.reports.review import Finding, Review, by_urgency
from support.gitlab_api import TOKEN, GitLab
from support.model_server import ModelServer, Response
from support.reviewing import Branch, find_bugs

REVIEW = ("builtin:review", "--diff", "--each-file", "--comment")
HELLO = ("--prompt", "Hello", "--comment")
HOSTILE = [
    *(
        "/close",
        "\n",
        "\r",
        "\r\n",
        "\u2028",
        " ",
        "\t",
        "`",
        "```",
        "`" * 90,
        "~~~",
        ">>>",
        "$",
        "\\",
        "|",
        "\x1b[31m",
    ),
    *("@all", "#1", "![x](http://host.example/x.png)", "<img src=x>", "</code>", "-->", "www.host.example", "\ud800"),
]


@pytest.fixture
def branch(project, model):
    model.default = find_bugs
    return Branch(project)


def test_one_note_is_posted_left_alone_and_updated(project, gitlab, branch):
    project.run(*REVIEW)
    assert "2 findings" in gitlab.note and "#### `a.py`\n\n- **major**, line 20: `A bug at a.py:20.`" in gitlab.note
    project.run(*REVIEW)
    assert gitlab.writes == ["POST"]
    branch.rebase_ten_lines_down()
    project.run(*REVIEW)
    assert "line 30:" in gitlab.note
    assert gitlab.writes == ["POST", "PUT"]


def test_each_prompt_has_its_own_note_which_outlasts_edits(project, gitlab):
    project.run(*HELLO)
    project.run("--prompt", "Goodbye", "--comment")
    project.run(project.write("p.md", "One"), "--comment")
    project.run(project.write("p.md", "Two"), "--comment")
    assert gitlab.writes == ["POST", "POST", "POST", "PUT"]


def test_its_note_is_found_on_a_later_page_and_a_copy_by_another_user_is_not(project, gitlab):
    project.run(*HELLO)
    body = gitlab.notes.pop()["body"]
    copies = [gitlab.add(body, author=1) for _ in range(230)]
    own = gitlab.add(body)
    project.run(*HELLO, "--refresh")
    assert gitlab.writes == ["POST", "PUT"]
    assert "reply 2" in own["body"] and {note["body"] for note in copies} == {body}


def test_a_note_that_quotes_another_prompts_marker_is_not_taken_for_it(project, gitlab, model):
    project.run(*HELLO)
    model.script(gitlab.notes.pop()["body"])
    project.run("--prompt", "Quote", "--comment")
    project.run(*HELLO)
    assert gitlab.writes == ["POST"] * 3


def test_duplicates_from_parallel_jobs_are_removed(project, gitlab):
    project.run(*HELLO)
    gitlab.add(gitlab.note)
    project.run(*HELLO)
    assert [note["id"] for note in gitlab.notes] == [1]


def test_a_job_for_an_earlier_commit_leaves_the_note(project, gitlab):
    gitlab.head = "b" * 40
    project.run(*HELLO, env={"CI_COMMIT_SHA": "b" * 40})
    assert "left the" in project.run(*HELLO, "--refresh", env={"CI_COMMIT_SHA": "a" * 40}).stderr
    assert "reply 1" in gitlab.note
    project.run(*HELLO, env={"CI_COMMIT_SHA": "c" * 40, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": "b" * 40})
    assert "reply 2" in gitlab.note


@pytest.mark.parametrize(
    "env, remedy",
    [
        ({"GITLAB_TOKEN": None, "CI_JOB_TOKEN": "job"}, "job token cannot"),
        ({"GITLAB_TOKEN": ""}, "needs GITLAB_TOKEN"),
        ({"GITLAB_TOKEN": "wrong"}, "401"),
        ({"GITLAB_TOKEN": f"{TOKEN}\nx"}, "GITLAB_TOKEN"),
        ({"CI_MERGE_REQUEST_IID": "4"}, "404"),
        ({"CI_API_V4_URL": None}, "needs a GitLab job"),
    ],
)
def test_the_token_is_checked_before_the_model_is_called(project, gitlab, model, env, remedy):
    result = project.run(*HELLO, env=env, exits=2)
    assert remedy in result.stderr and TOKEN not in result.stderr
    assert model.calls == 0


@pytest.mark.parametrize(("opened", "why"), [(None, "no open merge request"), ("7!3", "no GITLAB_TOKEN")])
def test_a_branch_pipeline_that_cannot_post_only_warns(project, gitlab, opened, why):
    env = {"CI_MERGE_REQUEST_IID": None, "CI_OPEN_MERGE_REQUESTS": opened, "GITLAB_TOKEN": None}
    result = project.run(*HELLO, env=env)
    assert (result.stdout, gitlab.calls) == ("reply 1\n", 0)
    assert "posts nothing" in result.stderr and why in result.stderr


def test_explain_key_asks_gitlab_nothing(project, gitlab):
    project.run(*HELLO, "--explain-key")
    assert gitlab.calls == 0


def test_the_token_goes_to_no_other_host(project, gitlab, model):
    with ModelServer() as elsewhere:
        gitlab.script(Response({}, 307, {"Location": f"{elsewhere.origin}/api/v4/user"}))
        project.run(*HELLO, exits=2)
        project.run("--prompt", f"Is {TOKEN} valid?", "--comment")
        assert elsewhere.calls == 0
    assert TOKEN not in str(model.requests)


def test_gitlabs_own_ca_is_trusted(project):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with GitLab(context) as gitlab:
        project.run(*HELLO, env=gitlab.env, exits=3)
        ca_file = project.write("ca.pem", authority.cert_pem.bytes())
        project.run(*HELLO, env={**gitlab.env, "CI_SERVER_TLS_CA_FILE": ca_file})
        assert "reply 1" in gitlab.note


def test_a_post_whose_reply_is_lost_is_not_repeated(project, gitlab):
    def lose_reply(request):
        response = gitlab.serve(request)
        return Response(b"Bad gateway", 502) if request.method == "POST" else response

    gitlab.default = lose_reply
    project.run(*HELLO)
    assert gitlab.writes == ["POST"]


def test_a_refused_note_fails_the_job_but_loses_nothing(project, gitlab, branch):
    gitlab.default = lambda request: gitlab.serve(request) if request.method == "GET" else Response({}, 403)
    result = project.run(*REVIEW, "--codequality", "report.json", exits=2)
    assert "api scope" in result.stderr and len(result.json["findings"]) == len(project.entries()) == 2
    assert "a.py:20" in (project.path / "report.json").read_text()


def test_a_server_that_is_not_gitlab_is_one_clear_error(project, gitlab):
    gitlab.default = Response(b"<html>Sign in</html>")
    assert "check CI_API_V4_URL" in project.run(*HELLO, exits=3).stderr


def test_a_partly_failed_review_does_not_read_as_clean(project, gitlab, branch, model):
    branch.commit({"poetry.lock": "x\n"})
    model.default = lambda request: Response({}, 400) if "b.py" in request.prompt else {"findings": []}
    project.run(*REVIEW, exits=3)
    assert "Incomplete: 2 files not reviewed" in gitlab.note and "No findings" not in gitlab.note
    assert "**Not reviewed:** `b.py`" in gitlab.note and "**Not reviewed:** `poetry.lock`" in gitlab.note


def test_an_early_failure_replaces_a_clean_note(project, gitlab, branch, model):
    model.default = {"findings": []}
    args = (project.write("p.json", {"prompt": "{{ diff }}", "schema": "builtin:findings"}), "--diff", "--comment")
    project.git("add", "p.json")
    project.run(*args)
    assert "No findings" in gitlab.note
    project.write("p.json", "{broken")
    project.run(*args, exits=2)
    assert "### Failed" in gitlab.note and "not valid JSON" in gitlab.note


def test_a_job_that_times_out_replaces_its_note(project, gitlab, model):
    project.run(*HELLO)
    model.delay = 30
    with project.start("run", *HELLO, "--refresh") as process:
        model.wait_for_calls(2)
        process.terminate()
    assert "### Failed" in gitlab.note


def test_other_contracts_show_their_answer_or_field(project, gitlab, model):
    model.default = {"title": "Search", "size": 3}
    prompt = project.write("p.json", {"prompt": "Hello", "schema": {"type": "object"}})
    project.run(prompt, "--comment")
    assert '"size": 3' in gitlab.note
    project.run(prompt, "--comment", "--field", "title", "--markdown", "note.md")
    assert gitlab.note.endswith("  ```text\n  Search\n  ```")
    assert (project.path / "note.md").read_text().splitlines()[1:] == gitlab.note.splitlines()[1:]


def test_a_hostile_reply_is_posted_as_code(project, gitlab, model):
    model.default = "\n".join(HOSTILE[:-1])
    project.run(*HELLO)
    assert "@all" in gitlab.note
    assert_inert(gitlab.note)


@given(st.lists(st.sampled_from(HOSTILE), max_size=12).map("".join), st.booleans())
@example("x\n```\n/close\n@all", False)
def test_no_text_takes_effect_anywhere_in_a_note(text, finds):
    pairs = [(text, text), ("", text)]
    found = {"findings": [Finding(text, 1, "major", text, "")] * 2} if finds else {"answers": pairs}
    assert_inert(as_note(Review(text, failures=pairs, left_out=pairs, answered=1, **found), marker("")))


def test_findings_are_grouped_by_file_and_keep_their_lines():
    long = "Use this:\n    if x:\n/close @all " + "word " * 30
    found = [
        ("a.py", 1, "minor", "One"),
        ("b.py", 9, "blocker", long),
        ("b.py", 2, "info", "Two"),
        ("a.py", 5, "major", "Three"),
    ]
    note = as_note(Review("p", by_urgency([Finding(*each, "") for each in found]), answered=2), marker(""))
    assert_inert(note)
    assert re.findall(r"(?m)^#### (.*)|^- .*line (\d+)", note) == [
        ("`b.py`", ""),
        ("", "9"),
        ("", "2"),
        ("`a.py`", ""),
        ("", "5"),
        ("", "1"),
    ]
    (fence,) = (token for token in MarkdownIt().parse(note) if token.type == "fence")
    assert fence.level == 2 and fence.content.startswith("Use this:\n    if x:\n/close @all word")
    assert fence.content.split() == long.split() and max(map(len, fence.content.splitlines())) <= 100


def test_two_parts_of_a_repository_keep_a_note_each(project, gitlab, branch):
    for name in ("a.py", "b.py", "a.py"):
        project.run(*REVIEW, "--include", name)
    assert gitlab.writes == ["POST", "POST"]


def test_a_huge_review_fits_and_says_what_is_missing():
    findings = [Finding("a.py", line, "info", "\U0001f600" * 5000, "") for line in range(1000)]
    note = as_note(Review("p", findings, failures=[(f"{n}.py", "why") for n in range(70)], answered=1), marker(""))
    assert len(note.encode()) < 1_000_000
    assert all(text in note for text in ("70 files not reviewed", "20 more files", "3,000 more char", "too long"))


def assert_inert(note):
    """GitLab runs lines that start with a slash, and looks for references in all text that is not code."""
    note.encode()
    assert not re.search(r"(?m)^/|^>>>|[\r\x1b]|`{80}", note)
    first, *blocks = MarkdownIt("commonmark").enable("table").parse(note)
    assert re.fullmatch(r"<!-- modelcache \w+ -->(<!-- \w+ \w+ -->)*\n", first.content)
    for token in blocks:
        assert token.type in ("inline", "fence") or re.match("heading|paragraph|bullet_list|list_item", token.type)
        for child in token.children or ():
            assert child.type in ("text", "code_inline", "strong_open", "strong_close")
            assert child.type != "text" or not re.search(r"[@#!/<`$]|host", child.content)


def test_two_jobs_with_one_prompt_keep_a_note_each(project, gitlab, branch):
    project.run(*REVIEW, env={"CI_JOB_NAME": "backend"})
    project.run(*REVIEW, "--exclude", "*.py", env={"CI_JOB_NAME": "frontend"})
    assert gitlab.writes == ["POST", "POST"]


def test_flags_that_conflict_do_not_leave_the_last_note_standing(project, gitlab, branch):
    project.run(*REVIEW)
    project.run(*REVIEW, "--offline", "--refresh", exits=2)
    assert "Failed" in gitlab.note


def push(gitlab, digit, *jobs):
    """The variables of each job in a new commit's pipeline."""
    gitlab.head, gitlab.jobs = digit * 40, [{"name": name} for name in jobs]
    return [{"CI_COMMIT_SHA": gitlab.head, "CI_JOB_NAME": name, "CI_JOB_ID": digit + name} for name in jobs]


def outdated(gitlab):
    return [note["body"].split("\n\n")[1] == OUTDATED for note in gitlab.notes]


@pytest.mark.parametrize("job, prompt", [("ask", "Hi"), ("renamed", "Hello"), ("renamed", "Hi")])
def test_the_note_of_a_renamed_job_or_prompt_is_folded_away(project, gitlab, job, prompt):
    for env in push(gitlab, "a", "ask", "other"):
        project.run(*HELLO, env=env)
    assert gitlab.notes[0]["body"].endswith("For commit `aaaaaaaa`.")
    for _ in range(2):
        project.run("--prompt", prompt, "--comment", env=push(gitlab, "b", job, "other")[0])
    assert outdated(gitlab) == [True, False, False] and gitlab.writes == ["POST", "POST", "POST", "PUT"]
    assert re.search(r"(?s)<details>.*reply 1.*</details>$", gitlab.notes[0]["body"])
    project.run(*HELLO, env=push(gitlab, "c", "ask", "other")[0])
    assert outdated(gitlab) == [False, False, True]


def test_a_job_with_two_prompts_keeps_both_notes(project, gitlab):
    for digit in "ab":
        for prompt in ("Hello", "Goodbye"):
            project.run("--prompt", prompt, "--comment", env=push(gitlab, digit, "ask")[0])
        assert outdated(gitlab) == [False, False]


def test_another_jobs_note_stays_if_the_pipeline_is_old_or_unknown(project, gitlab):
    (old,) = push(gitlab, "a", "old")
    project.run(*HELLO, env=push(gitlab, "b", "ask")[0])
    gitlab.jobs = [{"name": "old"}]
    assert "not for the latest commit" in project.run(*HELLO, env=old).stderr
    project.run(*HELLO, env={**push(gitlab, "c", "new")[0], "CI_PIPELINE_ID": "6"})
    assert outdated(gitlab) == [False, False]


def test_a_branch_pipeline_posts_on_its_newest_merge_request(project, gitlab):
    project.run(*HELLO, env={"CI_MERGE_REQUEST_IID": None, "CI_OPEN_MERGE_REQUESTS": "7!3,group/other!2"})
    assert "reply 1" in gitlab.note


@pytest.mark.parametrize("typo", [("builtin:reveiw", *REVIEW[1:]), (*REVIEW, "--include", "apo/"), REVIEW[1:]])
def test_a_typo_does_not_leave_the_last_note_standing(project, gitlab, typo):
    project.run(*HELLO, env=push(gitlab, "a", "ask")[0])
    project.run(*typo, env=push(gitlab, "b", "ask")[0], exits=2)
    assert outdated(gitlab) == [True, False] and "### Failed" in gitlab.notes[1]["body"]
    project.run(*HELLO, env=push(gitlab, "c", "ask")[0])
    assert outdated(gitlab) == [False, True]


def test_the_note_of_a_typo_goes_once_it_is_mended_in_a_later_job(project, gitlab, branch):
    project.run("builtin:reveiw", *REVIEW[1:], env={"CI_JOB_ID": "1"}, exits=2)
    project.run(*HELLO, env={"CI_JOB_ID": "1"})
    assert outdated(gitlab) == [False, False]
    project.run(*REVIEW, env={"CI_JOB_ID": "2"})
    assert outdated(gitlab) == [True, False, False]


def test_a_note_with_no_mark_of_its_job_is_still_found(project, gitlab):
    gitlab.add(marker(" --prompt Hello") + "\n\nOld")
    project.run(*HELLO)
    assert gitlab.writes == ["PUT"]
