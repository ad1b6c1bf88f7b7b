"""gc, ls, show and rm."""

import os

import pytest

from support.entries import backdate


@pytest.fixture
def store(project):
    def store(text, *flags, hours=0):
        path = project.cache / f"{project.run('--prompt', text, '--json', *flags).json['key']}.json"
        backdate([path], hours=hours)
        return path

    return store


def test_gc_goes_by_each_entrys_own_max_age(project, store):
    kept = [store("young", hours=1), store("forever", "--max-age", "never", hours=9999)]
    gone = [store("old", hours=25), store("brief", "--max-age", "30m", hours=1), store("damaged")]
    gone[2].write_text("{")
    dry = project.modelcache("gc", "--dry-run").stdout
    assert all(path.stem in dry and path.exists() for path in gone)
    result = project.modelcache("gc", "--json").json
    assert (result["removed"], result["kept"]) == (3, 2)
    assert project.entries() == sorted(kept)


def test_gc_max_age_replaces_the_entries_own(project, store):
    kept = store("day", hours=30)
    store("forever", "--max-age", "never", hours=60)
    project.modelcache("gc", "--max-age", "2d")
    assert project.entries() == [kept]


def test_gc_max_size_drops_the_least_recently_used(project, store):
    first, _, third = store("one"), store("two"), store("three")
    project.run("--prompt", "one")
    project.modelcache("gc", "--max-size", f"{first.stat().st_size + third.stat().st_size}B")
    assert project.entries() == sorted([first, third])


def test_gc_removes_only_its_own_files(project, store):
    ours, newer = store("one"), store("two")
    newer.write_text('{"format": 2}')
    outside = project.path / project.write(f"outside/{'b' * 64}.lock", "precious")
    (project.cache / f"{'a' * 64}.json").symlink_to(outside)
    (project.cache / f"{'c' * 64}.json").mkdir()
    (project.cache / "locks").rmdir()
    (project.cache / "locks").symlink_to(outside.parent)
    project.write(".model-cache/notes.json", "{}")
    project.write(".model-cache/.young.modelcache-tmp", "")
    abandoned = project.path / project.write(".model-cache/.old.modelcache-tmp", "")
    os.utime(abandoned, (0, 0))
    before = set(project.cache.iterdir())
    project.modelcache("gc", "--all")
    assert before - set(project.cache.iterdir()) == {ours, abandoned}
    assert outside.read_text() == "precious"


def test_upkeep_of_no_cache_makes_none(project):
    assert "removed 0 entries" in project.modelcache("gc").stdout
    assert project.modelcache("ls", "--json").json == []
    assert not project.cache.exists()


def test_ls_show_and_rm(project, store):
    old, new = store("one", hours=25), store("two")
    rows = [line.split() for line in project.modelcache("ls").stdout.splitlines()[1:]]
    assert [(row[0], row[2]) for row in rows] == [(new.stem[:12], "fresh"), (old.stem[:12], "expired")]
    assert project.modelcache("show", new.stem[:12]).json["response"] == "reply 2"
    project.modelcache("rm", new.stem[:12])
    assert project.entries() == [old]
    assert "its entry was removed" in project.run("--prompt", "two").stderr


@pytest.mark.parametrize(("key", "message"), [("../x", "is not a key"), ("", "is not a key"), ("f" * 64, "no entry")])
def test_a_bad_key_removes_nothing(project, store, key, message):
    entry = store("one")
    assert message in project.modelcache("rm", entry.stem, key, exits=2).stderr
    assert entry.exists()
