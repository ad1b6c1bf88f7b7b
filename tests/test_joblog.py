"""Job logs: what is stripped, what is cut, and that one failure is one question."""

import io
import json
import tracemalloc

import pytest

from modelcache.inputs.joblog import MAX_CHARACTERS, MAX_LINES, clean_job_log
from modelcache.placeholders.patterns import BUILTIN_PATTERNS, find_volatile
from support.fake_secrets import key_lines, noise, tokens

HEX = "0123456789abcdef"
TOKEN = tokens()[0][1]


def clean(log):
    return clean_job_log(io.BytesIO(log if isinstance(log, bytes) else log.encode()))


def section(name, title, *lines, at=1_790_000_000):
    start, end = (f"section_{edge}:{at}:{name}\r\x1b[0K" for edge in ("start", "end"))
    return f"{start}\x1b[0K\x1b[36;1m{title}\x1b[0;m\x1b[0;m\n" + "".join(f"{line}\n" for line in lines) + end


def stamped(log, second=0):
    """The log with GitLab Runner's timestamps: a carriage return ends a record, and the next continues it."""
    stamp = f"2026-10-21T20:44:{second:02}.051755Z 01O"
    records = (line.replace("\r", f"\r\n{stamp}+") for line in log.removesuffix("\n").split("\n"))
    return "".join(f"{stamp} {record}\n" for record in records)


def gitlab_log(run, *, failure="assert 3 == 4", passing=3):
    """One failure in GitLab Runner's format. All that can differ between pipelines differs between runs 0 and 1."""
    runner, job, commit = noise(9, seed=run), 998 + 7 * run, noise(40, HEX, run)
    image = (
        f"Using docker image sha256:{noise(64, HEX, run)} for python:3.12 with digest python@sha256:{commit}0123 ..."
    )
    cache = [["WARNING: file does not exist", "Failed to extract cache"], ["Successfully extracted cache"]][run]
    log = "".join(
        [
            f"\x1b[0KRunning with gitlab-runner 18.{run}.0 ({commit[:8]})\x1b[0;m\n",
            f"\x1b[0K  on blue-{run} {runner}, system ID: s_{commit[:12]}\x1b[0;m\n",
            section("prepare_executor", 'Preparing the "docker" executor', image, at=1_790_000_000 + run),
            section(
                "prepare_script", "Preparing environment", f"Running on runner-{runner}-project-5-concurrent-{run}"
            ),
            section(
                "get_sources", "Getting source", *["Removing .venv/"] * run, f"Checking out {commit[:8]} as b{run}"
            ),
            section("restore_cache", "Restoring cache", f"Checking cache for b{run}-protected...", *cache),
            section(
                "step_script",
                'Executing "step_script" stage of the job script',
                *["Using effective pull policy of [always] for container python:3.12"] * run,
                image,
                "\x1b[32;1m$ pytest\x1b[0;m",
                "".join(f"fetching {percent}%\r" for percent in range(run, 99, 7 + run)) + "fetching done",
                *(f"test_{n} passed {['0.5s', f'{n}.25s'][run]:>12}" for n in range(passing)),
                f"2026-10-2{run} 20:44:0{run},123 built {commit} for https://gitlab.test/g/app/-/jobs/{job}",
                f"<Cart object at 0x7f{noise(10, HEX, run)}> in /tmp/pytest-of-root/pytest-{run}/cart0 with {TOKEN}",
                f"\x1b[31mE   {failure}\x1b[0m",
                f" 1 failed in {['9.12s', '65.40s (0:01:05)'][run]} ".center(80, "="),
            ),
            section("upload_artifacts_on_failure", "Uploading artifacts", f"201 Created id={job} token={runner}"),
            section("cleanup_file_variables", "Cleaning up project directory and file based variables"),
            "\x1b[31;1mERROR: Job failed: exit code 1\n\x1b[0;m\n",
        ]
    )
    return stamped(log) if run else log


@pytest.mark.parametrize(
    ("log", "text"),
    [
        (b"\x1b[1;31mred\x1b[0m \x1b(B\x1b[?25l\x1b]8;;http://x\x1b\\link\x1b]8;;\x07\x00\n", "red link\n"),
        (b"10%\r50%\r100%\r\nnext\r\n", "100%\nnext\n"),
        (b"[1/2]\x1b[2K\x1b[1Gdone", "done\n"),
        (b"caf\xe9 caf\xc3\xa9\n", "caf\\xe9 caf\xe9\n"),
        (b"no newline\x1b[0Ksection_end:17:own\r\x1b[0Knext\n", "no newline\nnext\n"),
        (b"\x1b[0Ksection_start:17:own[collapsed=true]\r\x1b[0KTitle\n", "Title\n"),
        (b"2026-10-21T20:44:53.051755Z 01O   one\n2026-10-21T20:44:53.051756Z 01O+ two\n", "  one two\n"),
        (
            b"\xef\xbb\xbf2026-03-28T14:23:15.6597808Z ##[group]Run\n2026-03-28T14:23:16.6597808Z ##[endgroup]\n",
            "Run\n",
        ),
        (b"test\tRun make\t2026-03-28T14:23:15.6597808Z oops\n", "oops\n"),
        (b"2026-03-28T14:23:15Z the program's own time\n", "2026-03-28T14:23:15Z the program's own time\n"),
        (b"\x1b[0m\n\n", ""),
    ],
)
def test_only_what_a_person_would_read_is_left(log, text):
    assert clean(log) == (text, "")


def test_the_runners_sections_go_once_the_script_has_run():
    text, note = clean(gitlab_log(1))
    assert text.startswith(
        'Executing "step_script" stage of the job script\nUsing docker image python:3.12\n$ pytest\n'
    )
    assert text.endswith("(0:01:05) ===\nERROR: Job failed: exit code 1\n")
    assert note == "cut the runner's set-up and clean-up"


@pytest.mark.parametrize(
    ("name", "line", "script_runs"),
    [
        ("get_sources", "fatal: shallow file has changed", False),
        ("prepare_executor", "*** WARNING: Service postgres-0 probably didn't start properly.", True),
        ("upload_artifacts_on_success", "ERROR: Uploading artifacts... 413 Request Entity Too Large", True),
    ],
)
def test_trouble_outside_the_script_is_kept(name, line, script_runs):
    script = section("step_script", "Executing", "$ make") if script_runs else ""
    trouble = section(name, "Title", line)
    assert line in clean(script + trouble if name.startswith("upload") else trouble + script)[0]


def test_the_tail_is_kept_and_the_cut_is_reported():
    text, note = clean("".join(f"line {number}\n" for number in range(100_000)))
    assert text.splitlines() == [f"line {number}" for number in range(100_000 - MAX_LINES, 100_000)]
    assert note == "cut 99,700 earlier lines"


def test_wide_lines_are_cut_at_the_same_line_whatever_a_durations_width():
    logs = ("".join(f"{n} {'word ' * 60}in {took}\n" for n in range(500)) for took in ("9s", "1234.56s"))
    quick, slow = (clean(log)[0] for log in logs)
    assert quick.replace("9s", "1234.56s") == slow
    assert MAX_CHARACTERS / 3 < len(slow) <= MAX_CHARACTERS + MAX_LINES


def test_no_cut_leaves_part_of_a_token():
    for padding in range(3960, 4001, 4):
        text, note = clean(f"{'x' * padding} {TOKEN} {'y' * 100}\n")
        assert TOKEN in text or TOKEN[:7] not in text
        assert note == "cut the end of 1 long line"


@pytest.mark.parametrize("key", [key_lines(), key_lines()[:-1]], ids=["whole", "unterminated"])
def test_no_cut_leaves_part_of_a_private_key(key):
    for inside in range(1, len(key)):
        text, _ = clean("\n".join([*key, *["after"] * (MAX_LINES - inside)]))
        assert set(text.split()) == {"after"}


def test_a_token_that_the_runner_split_is_whole_again_at_any_block_boundary():
    stamp = "2026-10-21T20:44:53.051755Z 01O"
    for padding in range((1 << 18) - 120, 1 << 18, 7):
        log = f"{stamp} {'x' * padding}\n{stamp} {TOKEN[:9]}\n{stamp}+{TOKEN[9:]}\n"
        assert clean(log)[0].endswith(f"\n{TOKEN}\n")


@pytest.mark.parametrize("unit", [b"a line of output\n", b"one endless line ", b"progress\r"])
def test_a_huge_log_needs_little_memory(unit):
    stream = io.BytesIO(unit * (12_000_000 // len(unit)) + b"\nthe error\n")
    tracemalloc.start()
    text, _ = clean_job_log(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.endswith("\nthe error\n")
    assert peak < 4_000_000


def volatile(text, patterns=None):
    return [
        (text[start:end], name) for start, end, name in find_volatile(text, patterns or [*BUILTIN_PATTERNS.items()])
    ]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("timestamp", ["2026-10-21T20:44:53.051Z", "2026-10-21 20:44:53,123", "Wed, 21 Oct 2026 20:44:53 GMT"]),
        ("timestamp", ["Wed Oct  7 20:44:53 UTC 2026", "20:44:53", "2026/10/21 20:44:53 +0200"]),
        ("sha", ["9fceb02", "9fceb02d0ae598e95dc970b74767f19372d61af8"]),
        ("duration", ["5s", "0.31s", "12 ms", "1m30.5s", "2m 3s", "1 minute 5 seconds", "65.40s (0:01:05)", "1.2 s"]),
    ],
)
def test_a_built_in_pattern_takes_the_whole_value(name, values):
    for value in values:
        assert volatile(f"it is ({value}).") == [(value, name)]


def test_built_in_patterns_leave_words_and_numbers():
    assert volatile("defaced 1234567 1000e10 wait_5s k8s 5steps t-5s 500m the 1990s 3.11.7 00:11:22:33:44:55 %5s") == []


def test_a_patterns_first_group_is_its_span_and_empty_matches_are_ignored():
    assert volatile("build 12, build x", [("build", r"build (\d*)"), ("none", "z*|(y)")]) == [("12", "build")]


@pytest.mark.parametrize("passing", [3, 1000], ids=["short", "cut"])
def test_the_same_failure_in_two_pipelines_is_one_call(project, model, passing):
    def explain(run, **options):
        log = project.write("job.log", gitlab_log(run, passing=passing, **options))
        return project.run("builtin:explain-failure", "--job-log", log, "--json")

    first, second = explain(0), explain(1)
    assert (first.json["hit"], second.json["hit"], model.calls) == (False, True, 1)
    assert "set-up and clean-up" in second.stderr
    sent = json.dumps(model.requests[0].body)
    assert "assert 3 == 4" in sent
    assert TOKEN not in sent
    assert not explain(1, failure="assert 3 == 5").json["hit"]


def test_a_job_that_fails_before_its_script_is_one_call_too(project, model):
    for run in (0, 1):
        runner = noise(9, seed=run)
        log = f"Running with gitlab-runner 18.{run}.0 (3a5f2314)\n  on blue-{run} {runner}, system ID: s_{run}\n"
        log += section(
            "prepare_script", "Preparing", f"Running on runner-{runner}-project-5-concurrent-0 via h{run}..."
        )
        log += section(
            "get_sources", "Getting source", f"Checking out {['12345678', '9fceb02d'][run]} as main", "fatal"
        )
        project.run("builtin:explain-failure", "--job-log", project.write("job.log", log))
    assert model.calls == 1
