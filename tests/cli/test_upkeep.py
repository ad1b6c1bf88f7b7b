"""gc, ls, show and rm."""

import os
import resource
import shutil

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


def test_gc_removes_nothing_for_a_date_in_the_future(project, store):
    kept = [store("skewed", hours=-0.05), store("far ahead", hours=-9000)]
    project.modelcache("gc", "--max-size", "50MB")
    assert project.entries() == sorted(kept)
    assert [row["status"] for row in project.modelcache("ls", "--json").json] == ["future", "fresh"]
    assert project.run("--prompt", "skewed", "--json").json["hit"]
    project.modelcache("gc", "--all")
    assert project.entries() == []


def test_gc_on_a_full_disk_warns_and_makes_room(project, store):
    store("old", hours=25)
    (run,) = (project.cache / "journal").iterdir()
    for number in range(60):  # Enough to be joined, which takes a write.
        shutil.copy(run, run.with_name(f"{number}-{run.name}"))
    result = project.modelcache(
        "gc", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)), env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert "warning: cannot tidy the cache" in result.stderr
    assert (project.entries(), len(list(run.parent.iterdir()))) == ([], 61)


@pytest.mark.parametrize(
    ("mode", "removed"), [(0o1777, 1), (0o755, 0), (0o700, 0)], ids=["shared", "theirs", "private"]
)
def test_gc_in_another_users_folder_warns_and_removes_what_it_can(project, store, mode, removed):
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("only root can make files of another user")
    *theirs, _ours = sorted(store(text, hours=25) for text in "abcd")
    theirs[0].chmod(0o600)
    for path in [project.cache, *theirs]:
        os.chown(path, 65534, 65534)
    project.cache.chmod(mode)
    # Without any capability, root is a user like any other, and can still reach this Python.
    result = project.modelcache("gc", "--json", through=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert (result.json["removed"], len(project.entries())) == (removed, 4 - removed)
    assert "warning: cannot" in result.stderr


def test_gc_max_size_drops_the_least_recently_used(project, store):
    first, _, third = store("one"), store("two"), store("three")
    project.run("--prompt", "one")
    project.modelcache("gc", "--max-size", f"{(first.stat().st_blocks + third.stat().st_blocks) * 512}B")
    assert project.entries() == sorted([first, third])


def test_gc_max_size_holds_on_disk(project, store):
    for number in range(6):
        store(f"question {number}")
    project.modelcache("gc", "--max-size", "10KB")
    assert 0 < sum(entry.stat().st_blocks * 512 for entry in project.entries()) <= 10_000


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
