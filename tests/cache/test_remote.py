"""The remote cache, through the command. What each kind of remote must do by itself has its own tests."""

import json
import shutil
import subprocess
import sys
import threading
import time

import pytest

from modelcache import Client
from modelcache.cache import link
from modelcache.cache.entry import decode_fields, encode_fields, timestamp
from modelcache.cache.remotes import git
from support.model_server import completion
from support.remotes import ASK, BRANCH, KEY, Runners, bare_repository
from support.s3_server import one_s3_server

EACH = ("--prompt", "Sum up {{ input }}", "--each", "docs/*.md")
SCRIPT = """
import json, os, urllib.request as http
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
reply = http.urlopen(http.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
print(json.load(reply)["choices"][0]["message"]["content"])
"""


@pytest.fixture
def runners(project, tmp_path):
    return Runners(project, bare_repository(tmp_path / "cache.git"))


def pages(project, count):
    for number in range(count):
        project.write(f"docs/{number:03}.md", f"Page {number}.\n")


def warnings(result):
    return [line for line in result.stderr.splitlines() if "warning" in line]


def edit_entry(runners, **fields):
    ((name, data),) = runners.entries().items()
    runners.write({name: encode_fields({**decode_fields(data), **fields})})


def test_a_cold_runner_hits_what_another_paid_for(each_kind, project, model):
    first = each_kind.run(env=BRANCH)
    assert "miss: neither the folder nor the remote has an entry" in first.stderr
    second = project.run(*ASK)
    assert (second.stdout, model.calls) == (first.stdout, 1)
    assert "hit: from the remote, answered" in second.stderr
    assert "hit: answered" in project.run(*ASK).stderr
    assert warnings(first) + warnings(second) == []


def test_a_fan_out_says_how_many_hits_came_from_the_remote(runners, project):
    pages(project, 2)
    project.run(*EACH)
    pages(project, 5)
    runners.run(*EACH)
    pages(project, 6)
    assert "6 items: 5 hits (3 from the remote), 1 miss (1 new); 1 call" in project.run(*EACH).stderr


def test_exec_and_python_share_it_too(runners, project, model):
    command = ("exec", "--", sys.executable, project.write("ask.py", SCRIPT))
    first, second = (project.modelcache(*command, env=runners.cold()) for _ in "12")
    assert (second.stdout, model.calls) == (first.stdout, 1)
    assert "1 hit (1 from the remote)" in second.stderr

    env = {name: value for name, value in project.env.items() if name != "MODELCACHE_REMOTE"}
    with Client(remote=runners.url, env=env | runners.cold()) as client:
        answer = client.run("builtin:release-notes", input="- Add export")
    assert (runners.run().json, model.calls) == (answer.response, 2)


def test_a_hit_in_the_folder_never_touches_the_remote(over_http, project, git_server):
    project.run(*ASK)
    git_server.requests.clear()
    profile = project.run(*ASK, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "modelcache.cache.shared" in profile
    assert ("subprocess" in profile, git_server.requests) == (False, [])


def test_a_dry_run_looks_there_and_writes_nothing(runners, project):
    runners.run()
    before = runners.files()
    assert "hit: from the remote" in project.run(*ASK, "--explain-key").stdout
    assert (project.cache.exists(), runners.files()) == (False, before)


def test_an_entry_keeps_its_age(runners, project, model):
    runners.run()
    edit_entry(runners, created_at=timestamp(time.time() - 3 * 3600))
    assert "from the remote, answered 3h ago" in project.run(*ASK).stderr
    assert "answered 3h ago" in project.run(*ASK).stderr
    assert "miss: in the remote, expired 2h ago" in runners.run(*ASK, "--max-age", "1h").stderr
    # The folder's entry is too old now, and the remote has a newer one.
    assert project.run(*ASK, "--max-age", "1h").json == {"answer": "reply 2"}
    assert model.calls == 2


def test_refresh_replaces_the_shared_answer_and_no_cache_leaves_it(runners):
    runners.run()
    runners.run(*ASK, "--refresh")
    runners.run(*ASK, "--no-cache")
    assert runners.run(*ASK, "--offline").json == {"answer": "reply 2"}


def test_a_late_answer_does_not_replace_that_of_a_later_call(runners, project, model):
    release = threading.Event()
    model.script(lambda _: release.wait(60) and {"answer": "late"})
    with project.start("run", *ASK, env=runners.cold()) as slow:
        model.wait_for_calls(1)
        runners.run(*ASK, "--refresh")
        release.set()
        assert json.loads(slow.communicate()[0]) == {"answer": "late"}
    assert runners.run().json == {"answer": "reply 2"}


def test_version_notes_travel(runners, project, model):
    pages(project, 1)
    project.run(*EACH)
    model.default = completion("newer", model="test-model-2")
    runners.run("--prompt", "Something else")
    assert "has since answered as test-model-2" in runners.run(*EACH, "--explain-key").stdout
    # A warm runner learns it with its next miss, also for what its folder has.
    pages(project, 2)
    assert "0 hits, 2 misses" in project.run(*EACH).stderr


def test_a_limited_job_finishes_over_several_cold_days(runners, project, model):
    pages(project, 5)
    assert [runners.run(*EACH, "--max-calls", "2", exits=None).returncode for _ in range(3)] == [5, 5, 0]
    assert model.calls == 5


def test_a_killed_job_has_shared_its_first_answers(each_kind, project, model):
    pages(project, 6)
    release = threading.Event()
    model.script(*["early"] * 3, lambda _: release.wait(60) and "late")
    with project.start("run", *EACH, "--jobs", "1", env=each_kind.cold()) as job:
        deadline = time.monotonic() + 60
        while len(each_kind.entries()) < 3 and time.monotonic() < deadline:
            time.sleep(0.2)
        job.kill()
    release.set()
    assert "3 hits (3 from the remote)" in each_kind.run(*EACH).stderr


def test_nothing_is_lost_with_fifty_writers(each_kind, project, model):
    jobs = [project.start("run", "--prompt", f"Question {n}", env=each_kind.cold()) for n in range(50)]
    assert [line for job in jobs for line in job.communicate()[1].decode().splitlines() if "miss" not in line] == []
    assert len(each_kind.entries()) == 50
    assert project.modelcache("stats", "--json", "--remote").json["misses"] == 50


@pytest.mark.parametrize("trouble", ["gone", "hanging", "read-only"])
def test_a_failing_remote_costs_one_warning_and_the_next_run_catches_up(over_http, project, git_server, trouble):
    pages(project, 3)
    git_server.hang = trouble == "hanging"
    repository = git_server.path(over_http.url)
    moved = repository.rename(repository.with_name("away") if trouble == "gone" else repository)
    url = git_server.read_only(over_http.url) if trouble == "read-only" else over_http.url
    result = project.run(*EACH, env={"MODELCACHE_REMOTE": url})
    moved.rename(repository)
    assert (len(warnings(result)), "t0ken" in result.stderr) == (1, False)
    assert "3 misses" in result.stderr
    assert not git_server.hang or len(git_server.requests) == 1
    git_server.hang = False
    project.run(*ASK)
    assert "3 hits (3 from the remote)" in over_http.run(*EACH).stderr
    assert list((project.cache / "unsent").iterdir()) == []
    assert not any(b"t0ken" in path.read_bytes() for path in project.path.parent.rglob("*") if path.is_file())


@pytest.fixture(params=["git", pytest.param("s3", marks=one_s3_server)])
def delayed(request, project):
    """Runners, and the server whose `delay` slows their remote."""
    if request.param == "git":
        yield request.getfixturevalue("over_http"), request.getfixturevalue("git_server")
    else:
        with (s3 := request.getfixturevalue("s3")).relay() as relay:
            yield Runners(project, s3.new_bucket(), relay.env), relay


def test_a_slow_remote_is_cut_off_and_the_next_run_catches_up(delayed, project, monkeypatch):
    (runners, server), said = delayed, []
    env = project.env | {"MODELCACHE_DIR": str(project.cache)}
    server.delay = 4  # Too short to pass for a remote that is down.
    monkeypatch.setattr(link, "_LOOKUP_SECONDS", 0.3)
    monkeypatch.setattr(link, "_CLOSING_SECONDS_IF_SLOW", 0.3)
    with Client(env=env, warn=said.append) as client:
        assert [client.run(template=question).response for question in ("One", "Two")] == ["reply 1", "reply 2"]
    assert [line.partition(" is too slow; ")[2] for line in said] == [
        "this run looks there no more",
        "going on without writing to it",
    ]
    server.delay = 0
    assert runners.entries() == {}
    project.run(*ASK)
    assert len(runners.entries()) == 3


def test_lookups_that_find_nothing_share_one_allowance(over_http, project, git_server, monkeypatch):
    said, git_server.delay = [], 0.1
    monkeypatch.setattr(git, "FRESH_SECONDS", 0)
    monkeypatch.setattr(link, "_LOOKUP_SECONDS", 1.5)
    monkeypatch.setattr(link, "_USUAL_SECONDS", 0)
    with Client(env=project.env | over_http.cold(), offline=True, warn=said.append) as client:
        for number in range(20):
            client.run_many(template="{{ input }}", inputs=[str(number)])
        git_server.delay = 0
    assert ["too slow" in line for line in said] == [True]


def test_a_folder_that_cannot_be_written_still_shares(runners, project, model):
    broken = {"MODELCACHE_DIR": str(project.path / project.write("file", "") / "cache")}
    assert runners.run(env=broken).json == runners.run(env=broken).json
    assert model.calls == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"response": {"other": 1}},
        {"response": {"answer": "[secret:password#1]"}},
        {"response": json.loads("[" * 150 + "]" * 150)},
        {"usage": {"input_tokens": "many", "output_tokens": 1, "seconds": 1}},
        {"parts": 5},
        {"model_version": ["x"]},
        {"max_age_seconds": "long"},
        {"max_age_seconds": 10**400},
        {"created_at": "9999-12-31T23:59:59Z"},
        {"key": "0" * 64},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_an_unfit_entry_is_a_miss_that_upkeep_can_list(runners, project, fields):
    runners.run()
    edit_entry(runners, **fields)
    assert len(project.modelcache("ls", "--remote", "--json").json) == 1
    result = runners.run()
    assert (result.json, "miss: in the remote" in result.stderr) == ({"answer": "reply 2"}, True)
    assert runners.run().json == {"answer": "reply 2"}


@pytest.mark.parametrize(
    "response", ["text", {"choices": [{"message": {"content": "cut"}, "finish_reason": "length"}]}]
)
def test_exec_replays_no_unfit_entry(runners, project, response):
    command = ("exec", "--", sys.executable, project.write("ask.py", SCRIPT))
    project.modelcache(*command, env=runners.cold())
    edit_entry(runners, response=response)
    assert project.modelcache(*command, env=runners.cold()).stdout == "reply 2\n"


def test_a_version_that_a_fast_clock_saw_outdates_the_others(runners):
    runners.run()
    (name,) = runners.files("versions/")
    runners.write({name[:-9] + "0000.seen": json.dumps({"version": "later", "seen_at": time.time() + 9999}).encode()})
    assert "has since answered as later" in runners.run().stderr
    assert "hit" in runners.run().stderr


def test_a_version_note_that_could_not_be_sent_goes_with_the_backlog(over_http, project, model, git_server):
    over_http.run()
    model.default = completion("newer", model="test-model-2")
    project.run("--prompt", "Other", env={"MODELCACHE_REMOTE": git_server.read_only(over_http.url)})
    project.run("--prompt", "Unrelated", "--model", "openai/other")
    assert "has since answered as test-model-2" in over_http.run(*ASK, "--explain-key").stdout


def test_a_backlog_goes_to_no_other_remote(runners, project):
    project.run(*ASK, env={"MODELCACHE_REMOTE": runners.url + "-absent"})
    project.run("--prompt", "Other")
    assert (len(runners.entries()), project.modelcache("stats", "--json", "--remote").json["misses"]) == (1, 1)


def test_refresh_replaces_the_answer_of_a_clock_that_is_a_little_ahead(runners):
    runners.run()
    edit_entry(runners, created_at=timestamp(time.time() + 200))
    runners.run(*ASK, "--refresh")
    assert runners.run().json == {"answer": "reply 2"}


def test_an_empty_reply_is_a_miss(runners):
    runners.run("--prompt", "Hi")
    edit_entry(runners, response=" ")
    assert runners.run("--prompt", "Hi").stdout == "reply 2\n"


def test_the_answer_is_printed_before_the_upload_ends(over_http, project, model, git_server):
    model.script(lambda _: setattr(git_server, "hang", True) or "paid for")
    with project.start("run", "--prompt", "Hi") as job:
        assert (job.stdout.readline(), job.poll()) == (b"paid for\n", None)
        assert job.wait() == 0


def test_a_remote_that_cannot_be_opened_breaks_no_job(project):
    project.write("site/obstore/__init__.py", "raise ModuleNotFoundError")
    env = {"MODELCACHE_REMOTE": "s3://bucket", "PYTHONPATH": str(project.path / "site")}
    for command in [("exec", "--", sys.executable, project.write("ask.py", SCRIPT)), ("run", *ASK), ("gc", "--remote")]:
        (warning,) = warnings(project.modelcache(*command, env=env))
        assert "needs the s3 extra" in warning


@pytest.mark.parametrize(
    "ending",
    [
        "ask(2)",
        "multiprocessing.get_context('fork').Pool(1).map(ask, [2])",
        "os.wait() if os.fork() else sys.exit()\nask(2)",
    ],
    ids=["never closed", "a pool", "a child that exits"],
)
def test_a_program_loses_no_answer_however_it_ends(each_kind, project, tmp_path, ending):
    start = "import modelcache, multiprocessing, os, sys\nclient = modelcache.Client(warn=print)\n"
    sent = "while any(len(name) > 80 for name in os.listdir('.model-cache/unsent')): pass"
    script = f"{start}def ask(n): client.run(template=f'Question {{n}}')\nask(1)\n{sent}\n{ending}"
    (scratch := tmp_path / "scratch").mkdir()
    env = project.env | {"TMPDIR": str(scratch)}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.path, env=env, timeout=60) == b""
    assert (len(each_kind.entries()), list(scratch.iterdir())) == (2, [])


FORKS = """
import modelcache, os, warnings
warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # Python 3.12 sees the uploading thread.
client = modelcache.Client(warn=print)
client.run(template="Parent")
for generation in ("Child", "Grandchild"):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        break
    assert client.run(template=f"Known to the {generation}").hit
    client.run(template=generation)
client.run(template=f"Last words of {os.getpid()}")
"""


def test_forks_read_and_write_while_their_parents_go_on(each_kind, project, model):
    for generation in ("Child", "Grandchild"):
        each_kind.run("--prompt", f"Known to the {generation}")
    done = subprocess.run(
        [sys.executable, "-c", FORKS], cwd=project.path, env=project.env, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert len(each_kind.entries()) == model.calls == 8


def test_the_command_of_exec_gets_none_of_the_caches_credentials(over_http, project):
    assert "SIGNING_KEY" not in (shown := project.modelcache("exec", "--", "env", env=KEY).stdout)
    assert ("t0ken" in shown, "OPENAI_BASE_URL" in shown) == (False, True)


@pytest.mark.parametrize("command", ["stats", "run", "show"])
def test_a_url_in_the_wrong_place_is_quoted_without_its_token(project, command):
    assert "t0ken" not in project.modelcache(command, "git+https://u:t0ken@127.0.0.1/x", exits=2).stderr


def test_upkeep(each_kind, project):
    pages(project, 3)
    for _ in range(2):
        each_kind.run(*EACH)
    each_kind.run(*ASK, "--max-age", "0")
    keys = [each["key"] for each in project.modelcache("ls", "--json", "--remote").json if each["status"] == "fresh"]
    assert project.modelcache("show", keys[0][:8], "--remote", each_kind.url).json["key"] == keys[0]
    project.modelcache("rm", keys[0][:8], "--remote")
    assert project.modelcache("gc", "--json", "--dry-run", "--remote").json["removed"] == 1
    assert len(each_kind.entries()) == 3
    assert project.modelcache("gc", "--json", "--remote").json["kept"] == len(each_kind.entries()) == 2
    stats = project.modelcache("stats", "--json", "--remote").json
    assert (stats["hits"], stats["misses"]) == (3, 4)
    project.modelcache("gc", "--all", "--remote")
    assert each_kind.entries() == {}


def test_upkeep_leaves_the_remote_alone_unless_it_is_named(runners, project):
    project.run(*ASK)
    project.modelcache("gc", "--all")
    assert (project.entries(), len(runners.entries())) == ([], 1)


def test_gc_bounds_the_history_and_keeps_the_counts(over_http, project, git_server):
    for _ in range(3):
        over_http.run(*ASK, "--refresh")
    line = next(iter(over_http.files("journal").values()))
    over_http.write({f"journal0/{n}.runs.jsonl": line.replace(b'"run": "', b'"run": "%d' % n) for n in range(4)})
    project.modelcache("gc", "--remote")
    assert git_server.git(over_http.url, "rev-list", "--all", "--min-parents=1") == ""
    assert len(over_http.files("journal0")) == 1
    assert project.modelcache("stats", "--json", "--remote").json["misses"] == 7


def test_hits_in_the_folder_are_counted_with_the_next_visit(runners, project):
    for _ in range(3):
        project.run(*ASK)
    project.run("--prompt", "Something else")
    stats = project.modelcache("stats", "--json", "--remote").json
    assert (stats["hits"], stats["misses"]) == (2, 2)


def test_gc_only_warns_about_a_remote_that_is_down(runners, project, tmp_path):
    shutil.rmtree(tmp_path / "cache.git")
    assert len(warnings(project.modelcache("gc", "--remote"))) == 1
    assert "cannot read the remote" in project.modelcache("ls", "--remote", exits=2).stderr


@pytest.mark.parametrize(
    "url",
    [
        "https://u:t0ken@127.0.0.1/x.git",
        "git+https://u:t0ken/1@127.0.0.1/x.git",
        "git+https://127.0.0.1/x.git?private_token=t0ken",
        "git+ssh://u:t0ken@127.0.0.1/x.git",
        "git+ssh://-oProxyCommand=t0ken/x",
        "s3://id:t0ken@bucket/x",
        "git+file://t0ken",
        "t0ken",
    ],
)
def test_a_bad_url_is_refused_and_not_shown(project, model, url):
    result = project.run(*ASK, env={"MODELCACHE_REMOTE": url}, exits=2)
    assert ("MODELCACHE_REMOTE" in result.stderr, "t0ken" in result.stderr, model.calls) == (True, False, 0)


def test_where_the_remote_is_set(runners, project, model):
    runners.run()
    assert "miss" in runners.run(*ASK, "--remote", "none").stderr
    del project.env["MODELCACHE_REMOTE"]
    assert "hit" in runners.run(*ASK, "--remote", runners.url).stderr
    project.configure(f'remote = "{runners.url}"')
    assert "hit" in runners.run().stderr
    prompt = project.write("p.json", {"prompt": "Hi", "remote": runners.url})
    assert "unknown field 'remote'" in project.run(prompt, exits=2).stderr


@pytest.mark.parametrize("command", [("run", *ASK), ("gc",), ("exec",)])
def test_a_url_is_no_cache_folder(project, command):
    words = ("--", "true") if command == ("exec",) else ()
    assert "--remote" in project.modelcache(*command, "--cache-dir", "s3://bucket/x", *words, exits=2).stderr
    assert list(project.path.iterdir()) == []


def test_a_job_with_an_empty_cache_is_told_the_remedy(project):
    assert "this runner may keep none between jobs, so share one with --remote" in project.run(*ASK, env=BRANCH).stderr
