"""What an earlier release stored still opens, whole. The files in formats/ are never edited, only added to."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from cache.test_pinned_keys import MESSAGES, NOWHERE
from proxy.fronts import Exec

from modelcache.base.policy import Policy
from modelcache.base.settings import Settings
from modelcache.cache.entry import decode_entry
from modelcache.cache.key import route_id
from modelcache.cache.opening import open_cache
from modelcache.protocols.request import Request
from support.gate import GateProcess
from support.project import REPOSITORY
from support.remotes import KEY, Runners, bare_repository


def test_a_folder_of_format_1(project):
    shutil.copytree(REPOSITORY / "tests/formats/folder-1", project.cache)
    (listed,) = project.modelcache("ls", "--json").json
    stored = project.modelcache("show", listed["key"]).json
    assert (listed["route"], listed["max_age_seconds"]) == ("openai/test-model", None)
    stats = project.modelcache("stats", "--json").json
    assert (stats["hits"], stats["misses"], stats["saved"]["tokens"]) == (1, 1, 18)

    warnings = []
    cache, key = open_cache(Settings({}), str(project.cache), None, False, warnings.append), listed["key"]
    route = route_id(stored["parts"])
    (outcome,) = cache.lookup([Request(None, "", {}, {}, key=key, route_id=route, policy=Policy(float("inf")))])
    assert (outcome.reply.value, warnings) == ("Grüße to masked-email-1@corp.io", [])
    found = cache.store.get([key], [route])
    assert (list(found.notes[route]), found.entry(key).is_proxied) == (["test-model-1"], False)
    assert cache.ledger.last_key("--prompt", "") == key


def test_a_journal_of_format_2_beside_one_of_format_1(project):
    for name in ("folder-1", "folder-2"):
        shutil.copytree(REPOSITORY / "tests/formats" / name, project.cache, dirs_exist_ok=True)
    stats = project.modelcache("stats", "--json").json
    saved = [stats["saved"][name] for name in ("calls", "tokens", "input_tokens", "cost", "unpriced_tokens")]
    assert (stats["hits"], stats["misses"], saved) == (3, 3, [2, 36, 11, 92e-6, 18])
    assert (list(stats["by_day"]), stats["by_project"]["group/app"]["spent"]["cost"]) == (["2027-01-02"], 92e-6)
    replies = [decode_entry(path.read_bytes(), path.stem).reply for path in project.entries()]
    costs = sorted((reply.input_tokens, reply.calls, reply.tariff.route) for reply in replies)
    assert costs == [(5, 0.5, "paid"), (6, 0.5, "paid"), (11, 1, "openai/test-model")]


@pytest.mark.parametrize(("version", "cost"), [(2, None), (3, 92e-6)])
def test_a_database_counts_before_and_after_a_gate_has_opened_it(project, version, cost):
    with closing(sqlite3.connect(project.path / "gate.db")) as database:
        database.executescript((REPOSITORY / f"tests/formats/gate-{version}.sql").read_text(encoding="utf-8"))
    stats = project.modelcache("stats", "--json", "--db", "gate.db").json
    assert (stats["hits"], stats["misses"], stats["spent"]["tokens"], stats["saved"]["cost"]) == (1, 1, 18, cost)
    # So that the rows are never old enough to be pruned.
    with closing(sqlite3.connect(project.path / "gate.db")) as database, database:
        database.execute(f"UPDATE {'tallies' if version == 2 else 'counts'} SET used_at = 4e9")
    project.modelcache("gc", "--db", "gate.db")
    with GateProcess(project) as gate:
        gate.call()
    stats = project.modelcache("stats", "--json", "--db", "gate.db").json
    assert (stats["hits"], stats["misses"], stats["spent"]["tokens"]) == (1, 2, 36)


@pytest.mark.parametrize("where", [(), ("--namespace", "default")])
def test_upkeep_of_a_database_that_no_gate_has_migrated(project, where):
    with closing(sqlite3.connect(project.path / "gate.db")) as database:
        database.executescript((REPOSITORY / "tests/formats/gate-1.sql").read_text(encoding="utf-8"))
    where = ("--db", "gate.db", *where)
    (listed,) = project.modelcache("ls", "--json", *where).json
    assert project.modelcache("show", listed["key"], *where).json["response"] == "reply 1"
    project.modelcache("rm", listed["key"], *where)
    assert project.modelcache("gc", "--json", *where).json["kept"] == 0


def test_entries_of_exec_in_format_1(project):
    shutil.copytree(REPOSITORY / "tests/formats/exec-1", project.cache)
    with Exec(project, "--offline", "--max-age", "never", env=NOWHERE) as front:
        first, repeated = (front.post("openai", MESSAGES).json()["choices"][0]["message"] for _ in range(2))
        blocks = front.post("anthropic", MESSAGES).json()["content"]
    assert [first["content"], repeated["content"], blocks[0]["text"]] == ["reply 1", "reply 2", "reply 3"]
    assert "3 hits, 0 misses" in front.stderr
    assert all(decode_entry(path.read_bytes(), path.stem).is_proxied for path in project.entries())


@pytest.mark.parametrize(("env", "answer"), [(KEY, "reply 1"), ({}, "reply 2")])
def test_a_remote_of_format_1(project, tmp_path, env, answer):
    runners, stored = Runners(project, bare_repository(tmp_path / "cache.git")), REPOSITORY / "tests/formats/remote-1"
    runners.write({path.relative_to(stored).as_posix(): path.read_bytes() for path in stored.glob("*/*")})
    assert project.modelcache("stats", "--json", "--remote").json["misses"] == 2
    ask = ("--prompt", "Hello", "--model", "openai/test-model", "--offline", "--max-age", "never")
    assert project.run(*ask, env=env | {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}).stdout == f"{answer}\n"
    assert len(list(project.cache.glob("versions/*.seen"))) == 1
