import os
import re
import shlex
from contextlib import suppress
from datetime import datetime

import pytest
from markdown_it import MarkdownIt
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from modelcache.cache.ledger import Tally
from modelcache.cache.stores.journal import Journal, encode_run
from support.model_server import Response

HELLO = ("--prompt", "Hello")


def stats(project, *args, **options):
    return project.modelcache("stats", *args, **options)


def counts(project, *args, **options):
    return stats(project, "--format", "json", *args, **options).json


def record(project, *rows):
    """Rows of one day, a prompt, a reason and a number of requests."""
    (project.cache / "journal").mkdir(parents=True, exist_ok=True)
    at = datetime.fromisoformat(f"{rows[0][0]}T12:00Z").timestamp()
    tallies = [
        Tally(at, "", prompt, reason, "", "answered", n, 0, 1.0 * n, 2.0 * n, 10 * n) for _, prompt, reason, n in rows
    ]
    Journal(str(project.cache / "journal")).append(encode_run(tallies))


def test_counts_every_way_that_a_request_can_go(project, model):
    prompt = project.write("p.json", {"prompt": "Say {{ word }}"})
    model.script("no JSON")
    for word in "aaab":
        project.run(prompt, "--var", f"word={word}")
    project.run(*HELLO, "--no-cache")
    project.run(*HELLO, "--offline", exits=5)
    project.run(*HELLO, "--explain-key")
    model.script(Response({}, 400))
    project.run(*HELLO, "--refresh", exits=3)
    data = counts(project)
    assert (data["hits"], data["misses"], data["uncached"], data["hit_rate"]) == (2, 4, 1, 2 / 6)
    assert data["misses_by_reason"] == {"new": 2, "changed": 1, "refresh": 1}
    assert (data["rejected"], data["failed"], data["unanswered"]) == (1, 1, 1)
    # The answer that was reused twice had cost two calls of 18 tokens.
    assert (data["saved"]["calls"], data["saved"]["tokens"], data["spent"]["tokens"]) == (2, 72, 72)
    assert {name: each["hits"] for name, each in data["by_prompt"].items()} == {"p.json": 2, "--prompt": 0}
    assert sum(each["misses"] for each in data["by_day"].values()) == 4
    assert stats(project, "--json").json == data


def test_names_the_input_that_causes_most_misses(project):
    prompt = project.write("p.md", "{{ build }} {{ topic }}")
    for build, topic in ("1a", "2a", "3b", "4b"):
        project.run(prompt, "--var", f"build={build}", "--var", f"topic={topic}")
    assert "variable build changed in p.md (3 times)" in stats(project).stdout
    assert counts(project)["misses_by_cause"] == {"variable build": 3, "variable topic": 1}


@pytest.mark.parametrize("name", ["CI_JOB_ID", "GITHUB_RUN_ID"])
def test_job_counts_the_current_job_alone(project, name):
    for job in "122":
        project.run(*HELLO, env={name: job})
    for job, expected in (("1", (0, 1)), ("2", (2, 0)), ("3", (0, 0))):
        data = counts(project, "--job", env={name: job})
        assert (data["hits"], data["misses"]) == expected


def test_job_outside_ci_is_refused(project):
    assert "CI_JOB_ID" in stats(project, "--job", exits=2).stderr


def test_min_hit_rate(project):
    record(project, ("2026-01-01", "p", "hit", 1), ("2026-01-01", "p", "expired", 1))
    record(project, ("2026-01-01", "p", "uncacheable", 5))
    stats(project, "--min-hit-rate", "0.5")
    result = stats(project, "--min-hit-rate", "0.51", "--json", exits=1)
    assert result.json["hits"] == 1 and "expired" in result.stderr
    stats(project, "--min-hit-rate", "1", "--job", env={"CI_JOB_ID": "asked-nothing"})


def test_min_hit_rate_fails_a_cache_that_counts_or_stores_nothing(project):
    assert counts(project)["hit_rate"] is None
    stats(project, "--min-hit-rate", "0")
    assert "counted no request" in stats(project, "--min-hit-rate", "0.1", exits=1).stderr
    assert not project.cache.exists()
    project.run(*HELLO, "--no-cache")
    assert "could be cached" in stats(project, "--min-hit-rate", "0.1", exits=1).stderr


@pytest.mark.parametrize("rate", ["50", "-1", "nan", "half"])
def test_a_rate_is_between_0_and_1(project, rate):
    assert "--min-hit-rate" in stats(project, "--min-hit-rate", rate, exits=2).stderr


def test_the_chart_has_a_bar_for_each_recent_day(project):
    for day in range(1, 21):
        record(project, (f"2026-01-{day:02}", "p", "hit", day * 50 - 1), (f"2026-01-{day:02}", "p", "new", 1))
    record(project, ("2026-01-21", "p", "hit", 3), ("2026-01-21", "p", "new", 7))
    text = stats(project).stdout
    assert "Day (last 14 of 21)" in text and "2026-01-07" not in text
    assert re.search(r"2026-01-20 +█{10} +99% +999 +1 ", text)
    assert re.search(r"2026-01-21 +███░{7} +30% +3 +7 +0 +30 +6s +unknown +unknown\n", text)


@pytest.mark.parametrize("env, coloured", [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_only_on_a_terminal_that_wants_it(project, env, coloured):
    record(project, ("2026-01-01", "\x1b[2J", "hit", 1))
    assert "\x1b" not in stats(project, env=env).stdout
    screen, terminal = os.openpty()
    with project.start("stats", env=env, stdout=terminal), open(screen, "rb", buffering=0) as stream:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # A terminal's end is an error on Linux.
            while chunk := stream.read(4096):
                shown += chunk
    assert "██".encode() in shown and b"\x1b[2J" not in shown
    assert (b"\x1b" in shown) == coloured


HOSTILE_NAME = 'a "b" #c \\| `d` @all\n![x](y)'


def test_openmetrics_parses_in_prometheus_and_as_gitlab_reads_it(project):
    record(project, ("2026-01-01", HOSTILE_NAME, "hit", 3), ("2026-01-01", "p", "expired", 1))
    text = stats(project, "--format", "openmetrics").stdout
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    in_gitlab = dict(filter(None, (shlex.split(line.partition("#")[0]) for line in text.splitlines())))
    assert len(in_gitlab) == len(samples)
    assert (in_gitlab["modelcache_hits"], in_gitlab["modelcache_hit_rate"]) == ("3", "0.75")
    assert in_gitlab["modelcache_misses_by_reason{reason=expired}"] == "1"


def test_markdown_is_tables_in_which_names_stay_text(project):
    record(project, ("2026-01-01", HOSTILE_NAME, "hit", 3))
    html = MarkdownIt("commonmark").enable("table").render(stats(project, "--format", "markdown").stdout)
    assert html.count("<table>") == 3 and "<td>3</td>" in html
    assert re.search("<code>a .*@all !.*</code>", html) and "<img" not in html
