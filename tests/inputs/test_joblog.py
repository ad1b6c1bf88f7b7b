"""Job logs: what is stripped, what is cut, and that one failure is one question."""

import gzip
import io
import json
import tracemalloc
from unittest import mock

import pytest

from modelcache.base.errors import UsageError
from modelcache.inputs.logs.excerpt import GAP_MARK, MAX_CHARACTERS, MAX_ERROR_CHARACTERS, MAX_LINES, MAX_WHOLE_BYTES
from modelcache.inputs.logs.joblog import clean_job_log
from modelcache.masking.patterns import BUILTIN_PATTERNS
from modelcache.masking.placeholders import find_volatile
from support.fake_secrets import key_lines, noise, tokens

HEX = "0123456789abcdef"
TOKEN = tokens()[0][1]


def clean(log, whole=0):
    """By default even a short log is cut, so that the tests of cutting need no long ones."""
    with mock.patch("modelcache.inputs.logs.excerpt.MAX_WHOLE_BYTES", whole):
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
        (b"test\tRun make\t2026-03-28T14:23:15.6597808Z ^[[36;1mmake^[[0m\n", "make\n"),
        ("  ✓ adds (5 ms)\n  ✓ takes away\n", "  ✓ adds\n  ✓ takes away\n"),
        (b"one\nw\0s\0l\0\n\0two\nthree\n", "one\nwsl\ntwo\nthree\n"),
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


def test_a_log_that_fits_is_sent_whole(project, model):
    for host in ("staging", "localhost"):
        lines = [f"using {host}", *filler(1500), "word " * 1000 + "end", "exit 1"]
        project.run("builtin:explain-failure", "--job-log", project.write("job.log", "\n".join(lines)))
        assert "\n".join(lines) in model.requests[-1].prompt
    assert model.calls == 2


def test_a_log_is_cut_only_past_the_limit():
    log = "line\n" * (MAX_WHOLE_BYTES // 5)
    assert clean(log, MAX_WHOLE_BYTES) == (log, "")
    assert clean(log + "line\n", MAX_WHOLE_BYTES) == ("line\n" * MAX_LINES, "cut 7,701 earlier lines")


@pytest.mark.parametrize("form", ["DB_PASSWORD={}", "run --password {}", '{{"api_key": "{}"}}', "pg://app:{}@db/shop"])
def test_a_secret_that_only_a_cut_line_names_is_not_sent(form):
    secret = "Zq8xv2Lm9wTk4"
    text, _ = clean_lines(form.format(secret), "key: node-modules", *filler(900), f"bad {secret} in node-modules")
    assert text.endswith("\nbad [secret cut] in node-modules\n")


@pytest.mark.parametrize("others", ["token=Tk{:06}x9Zq", "token=acme_live_{:06}"])
def test_nor_is_it_after_thousands_of_other_values(others):
    secret = "acme_live_Zq8xv2Lm9wTk4"
    text, _ = clean_lines(*filler(3000, others), f"token={secret}", *filler(900), f"bad {secret}")
    assert text.endswith("\nbad [secret cut]\n")


@pytest.mark.parametrize(
    "middle, cut",
    [("\n".join(["wait"] * 9000), "cut 8,702 earlier lines"), ("wait " * 20_000, "cut the middle of 1 long line")],
    ids=["many lines", "one line"],
)
def test_a_cut_is_reported_on_a_hit_too_however_the_answer_is_read(project, model, middle, cut):
    log = project.write("job.log", f"start\n{middle}\nexit 1\n")
    for _ in range(2):
        assert cut in project.run("builtin:explain-failure", "--job-log", log, "--quiet", "--markdown", "a.md").stderr
        assert cut in (project.path / "a.md").read_text()
    assert model.calls == 1


def test_wide_lines_are_cut_at_the_same_line_whatever_a_durations_width():
    logs = ("".join(f"{n} {'word ' * 60}in {took}\n" for n in range(500)) for took in ("9s", "1234.56s"))
    quick, slow = (clean(log)[0] for log in logs)
    assert quick.replace("9s", "1234.56s") == slow
    assert MAX_CHARACTERS / 3 < len(slow) <= MAX_CHARACTERS + MAX_LINES


def test_no_cut_leaves_part_of_a_token():
    for padding in range(1940, 2001, 4):
        text, note = clean(f"{'x' * padding} {TOKEN} {'y' * 4000} {TOKEN} {'z' * padding}\n")
        assert text.count(TOKEN) == text.count(TOKEN[:7]) == text.count(TOKEN[-7:])
        assert note == "cut the middle of 1 long line"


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


@pytest.mark.parametrize("unit", [b"a line of output\n", b"one endless line ", b"progress\r", b"error: " * 30 + b"\n"])
def test_a_huge_log_needs_little_memory(unit):
    stream = io.BytesIO(b"start\n" + unit * (12_000_000 // len(unit)) + b"\nthe error\n")
    tracemalloc.start()
    text, _ = clean_job_log(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.endswith("\nthe error\n")
    assert peak < 4_000_000


def test_so_does_one_with_another_token_on_every_line():
    stream = io.BytesIO(b"".join(b"GET /%b?token=%08d\n" % (b"page/" * 8, number) for number in range(60_000)))
    tracemalloc.start()
    clean_job_log(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6_000_000


def volatile(text, patterns=None):
    shapes = [(name, BUILTIN_PATTERNS[name]) for name in ("timestamp", "uuid", "sha", "duration")]
    return [(text[start:end], name) for start, end, name in find_volatile(text, patterns or shapes)]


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


@pytest.mark.parametrize("passing", [3, 3000], ids=["short", "cut"])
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


def filler(count, line="compiling unit {}"):
    return [line.format(number) for number in range(count)]


def clean_lines(*lines):
    return clean("".join(f"{line}\n" for line in lines))


ERRORS = [
    "src/a.h:3:1: error: unknown type name 'Foo'",
    "a.c:(.text+0x1c): undefined reference to `total'",
    "ModuleNotFoundError: No module named 'cart'",
    "E   assert 3 == 4",
    "--- FAIL: TestTotal (0.00s)",
    "./main.go:5:2: undefined: total",
    "error[E0308]: mismatched types",
    "thread 'main' panicked at src/main.rs:2:5:",
    "src/a.ts(3,1): error TS2304: Cannot find name 'x'.",
    "  ● cart adds a line",
    "npm ERR! code ERESOLVE",
    "[ERROR] Failed to execute goal on project shop",
    "java.lang.IllegalStateException: closed",
    "E: Unable to locate package libfoo",
    "fatal: couldn't find remote ref main",
    "run.sh: line 3: jq: command not found",
    "Segmentation fault (core dumped)",
    "not ok 3 - adds a line",
    "==12==ERROR: AddressSanitizer: heap-use-after-free",
    'level=error msg="db down"',
    "./main.go:12:2: declared and not used: x",
    "a.py:3:1: E501 line too long",
    "dial tcp 127.0.0.1:5432: connect: connection refused",
    "Out of memory",
    "./x.sh: line 3: FOO: unbound variable",
    "terminate called after throwing an instance of 'std::bad_alloc'",
    "CONFLICT (content): Merge conflict in a.py",
    "WARNING: DATA RACE",
    "a.c:(.text+0x0): multiple definition of `x'",
    "! Undefined control sequence.",
    "coverage threshold for lines (80%) not met: 70%",
    "panic: no cart",
    "run.sh: line 3: 12 Killed  ./shop",
]


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_before_the_tail_is_sent_with_its_context(error):
    text, _ = clean_lines(*filler(1000), "just before", error, "just after", *filler(1000))
    assert text.startswith(GAP_MARK)
    assert f"just before\n{error}\njust after\n" in text
    assert text.count(GAP_MARK) == 2
    assert text.endswith("compiling unit 999\n")


TRACES = {
    "python": (
        "Traceback (most recent call last):\n{}KeyError: 'id'",
        '  File "a.py", line 3, in f{}\n    g()\n    ~^^\n',
    ),
    "python, any name": (
        "Traceback (most recent call last):\n{}shop.Gone: 7",
        '  File "a.py", line 3, in f{}\n    g()\n',
    ),
    "java": ('Exception in thread "main" java.lang.NullPointerException\n{}', "\tat shop.Cart.f{}(Cart.java:3)\n"),
    "node": ("TypeError: x is not a function\n{}", "    at f{} (/app/a.js:3:1)\n"),
    "go": ("panic: no cart\n\ngoroutine 1 [running]:\n{}", "main.f{}()\n\t/app/main.go:3 +0x1d\n"),
    "ruby": ("a.rb:3:in `f': no cart (ArgumentError)\n{}", "\tfrom a.rb:3:in `f{}'\n"),
    "php": ("PHP Fatal error:  Uncaught Exception\nStack trace:\n{}", "#1 /app/a.php(3): f{}()\n"),
}


@pytest.mark.parametrize("language", TRACES)
@pytest.mark.parametrize("after", [MAX_LINES - 10, 1000], ids=["across the tail's start", "early"])
def test_a_stack_trace_comes_whole_with_its_error(language, after):
    form, frame = TRACES[language]
    trace = form.format("".join(filler(15, frame)))
    text, _ = clean_lines(*filler(1000), trace, *filler(after))
    assert trace in text
    assert "unit 990\n" not in text.partition(trace)[0]


def test_long_traces_give_way_before_any_error_does():
    errors = [f"shop.{name * 3}Exception: closed" for name in "GHIJKLMNOP"]
    frames = filler(200, "\tat org.example.shop.internal.dispatch.Dispatcher.call{}(Dispatcher.java:3)")
    text, _ = clean_lines(*(line for error in errors for line in (error, *frames, *filler(9))), *filler(300))
    assert all(error in text for error in errors)
    assert len(text.rpartition(GAP_MARK)[0]) < MAX_ERROR_CHARACTERS * 1.1


@pytest.mark.parametrize("count", [2, 20_000])
@pytest.mark.parametrize("last", ["", "\r", "\n"])
def test_carriage_returns_alone_end_lines(count, last):
    lines = [f"2026-03-28T14:23:15.6597808Z {line}" for line in filler(count, "\x1b[31merror: größe {}\x1b[0m")]
    assert clean("\r".join(lines) + last) == clean_lines(*lines)


def test_an_error_is_found_wherever_a_block_or_the_tail_begins():
    width = "compiling unit {:0110}"
    for at in [*range(0, 2500, 41), *range(1586, 1606), *range(2080, 2110), *range(2694, 2704)]:
        lines = filler(3000, width)
        lines[at] = ERRORS[0]
        text, _ = clean_lines(*lines)
        assert "\n".join(lines[max(at - 3, 0) : at + 7]) in text
        assert text.count(ERRORS[0]) == 1


@pytest.mark.parametrize(
    "harmless",
    [
        "gcc -Wall -Werror -Werror=format-security -c src/error.c -o error{}.o",
        "a.c:{}:1: warning: ignoring the error: unused result",
        "tests/test_error.py::test_fails[error: {}] PASSED",
        "checking for feature {}... not found",
        "suite {}: 0 errors, 0 failed",
        "request {} failed as planned, trying the next",
        "ERROR: expected outage number {}",
    ],
)
def test_no_flood_of_matches_pushes_out_a_real_error(harmless):
    text, _ = clean_lines(*filler(5000, harmless), ERRORS[0], *filler(5000, harmless))
    assert ERRORS[0] in text


def test_of_many_errors_the_first_and_the_last_are_sent_and_the_rest_are_reported():
    errors = [f"{noise(12, seed=number)}.c: error: {'wide ' * 100}" for number in range(2000)]
    text, note = clean_lines(*errors, *filler(400))
    assert errors[0].rstrip() in text
    assert errors[-1].rstrip() in text
    assert len(text) < MAX_CHARACTERS + MAX_ERROR_CHARACTERS
    assert f"({2000 - text.count(': error: '):,} may tell of errors)" in note


def test_the_text_does_not_depend_on_how_many_lines_were_cut():
    short, long = (clean_lines(*["wait"] * n, ERRORS[0], *["wait"] * n, *filler(300)) for n in (20, 30_000))
    assert short[0] == long[0]


@pytest.mark.parametrize("words", [2000, 200_000])
def test_both_ends_of_a_long_line_are_kept(words):
    text, _ = clean_lines(f"g++ -c a.cpp {'-Iinclude ' * words}exited with 137")
    assert text.startswith("g++ -c a.cpp -Iinclude ")
    assert text.endswith(" -Iinclude exited with 137\n")
    assert len(text) < 4100


def test_an_error_in_the_middle_of_a_long_line_is_kept():
    assert "error: quota is 5 GB" in clean_lines(f"{'word ' * 2000}error: quota is 5 GB {'word ' * 2000}")[0]


@pytest.mark.parametrize("form", ["--password {}", "password = {}", "Authorization: Bearer {}", 'secret: "a b {} c d"'])
def test_no_cut_in_a_line_parts_a_secret_from_its_name(form):
    whole = form.format("Zq8xv2Lm9w")
    for count in range(240, 260):
        text, _ = clean_lines(f"{'w ' * count}{whole} {'w ' * 3000}{whole}{' w' * count}")
        assert text.count("Zq8xv2Lm9w") == text.count(whole)


def test_no_cut_between_lines_parts_a_secret_from_its_name():
    for after in (*range(5), *range(MAX_LINES - 7, MAX_LINES + 2)):
        for rest in ([], [ERRORS[0], *filler(400)]):
            text, _ = clean_lines(*filler(400), "password:", "  Zq8xv2Lm9w", *filler(after), *rest)
            assert text.count("Zq8xv2Lm9w") == text.count("password:\n  Zq8xv2Lm9w")


@pytest.mark.parametrize("joint", ["\n", " "], ids=["lines", "one line"])
def test_no_part_of_a_private_key_comes_with_an_error(joint):
    key = key_lines(size=3300)
    for count in (400, 1000):
        text, _ = clean_lines(ERRORS[0], joint.join(key), ERRORS[1], *filler(count))
        assert ERRORS[0] in text
        assert ERRORS[1] in text
        assert not any(line in text for line in key[1:-1])
    text, _ = clean_lines(f"start {' '.join(key)} end")
    assert not any(line in text for line in key[1:-1])


def github_log(run, *, script=("FAIL: expected 3, got 4",), checkout=(), post=(), prefix=""):
    """One job in GitHub's format. The runner's own work differs between runs 0 and 1."""
    lines = [
        f"Current runner version: '2.33{run}.0'",
        *("##[group]Runner Image", f"Version: 2026042{run}.1", "##[endgroup]", "Complete job name: test"),
        *("##[group]Run actions/checkout@v4", "##[endgroup]", f"HEAD is now at 9fceb0{run} Change {run}", *checkout),
        *("##[group]Run actions/cache@v4", "##[endgroup]", ["Cache not found", "Cache restored"][run]),
        *(("##[group]Run make test", "##[endgroup]", *script) if script else ()),
        *("Post job cleanup.", *post, "Post job cleanup.", "Print service container logs: db"),
        *filler(900 + run, " ERROR:  relation {} does not exist"),
        *("Stop and remove container: db", "Cleaning up orphan processes", f"Terminate orphan process: pid (2{run})"),
    ]
    return "".join(f"{prefix}2026-05-0{run + 1}T10:00:00.1234567Z {line}\n" for line in lines)


@pytest.mark.parametrize("prefix", ["", "test\tUNKNOWN STEP\t"], ids=["raw", "gh"])
@pytest.mark.parametrize("run", [0, 1])
def test_githubs_set_up_and_clean_up_go(run, prefix):
    assert clean(github_log(run, prefix=prefix)) == (
        "Run make test\nFAIL: expected 3, got 4\n",
        "cut the runner's set-up and clean-up",
    )


@pytest.mark.parametrize("step", ["checkout", "post"])
def test_a_step_of_githubs_own_that_failed_is_kept(step):
    text, _ = clean(github_log(0, script=(), **{step: ("no room for the archive", "##[error]exit code 2")}))
    assert text.endswith("no room for the archive\n##[error]exit code 2\n")


def test_a_failed_step_is_sent_however_much_runs_after_it():
    failed = github_log(0, script=("the total is 4", *filler(20), "##[error]exit code 1"), prefix="a\tb\t")
    text, _ = clean(failed + github_log(1, script=filler(2000), prefix="c\td\t"))
    assert "the total is 4" in text
    assert "relation" not in text


def test_githubs_words_cut_nothing_from_another_log():
    log = "deploying\nPost job cleanup.\nthe disk is full\n"
    assert clean(log) == (log, "")


WINDOWS_LOG = "Building\r\nerror: größe.c fehlt\r\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_wide_log_is_refused_with_the_flag_that_reads_it(project, model, encoding):
    (project.path / "job.log").write_bytes(WINDOWS_LOG.encode(encoding))
    command = ("builtin:explain-failure", "--job-log", "job.log")
    refused = project.run(*command, exits=2)
    assert f"job.log is {encoding[:6].upper()} text, not UTF-8; pass --encoding {encoding}," in refused.stderr
    assert model.calls == 0
    project.run(*command, "--encoding", encoding)
    assert "Building\nerror: größe.c fehlt\n" in model.requests[0].prompt


def test_a_named_encoding_gives_the_same_text_as_utf8():
    log = WINDOWS_LOG * 20_000
    assert clean_job_log(io.BytesIO(log.encode("cp1252")), "job.log", "cp1252") == clean(log)


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (WINDOWS_LOG.encode(), "utf-16", "is not UTF-16 text"),
        (WINDOWS_LOG.encode(), "utf-16-le", "is not UTF-16-LE text"),
        (WINDOWS_LOG.encode("utf-16"), "cp1252", "is UTF-16 text, not CP1252"),
        (gzip.compress(WINDOWS_LOG.encode(), mtime=0), "utf-8", "is a compressed file"),
    ],
)
def test_a_log_that_would_be_garbled_is_refused(data, encoding, cause):
    with pytest.raises(UsageError, match=cause):
        clean_job_log(io.BytesIO(data), "job.log", encoding)
