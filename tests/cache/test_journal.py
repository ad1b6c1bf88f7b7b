import shutil
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

from modelcache.cache.ledger import Tally
from modelcache.cache.stores import journal
from modelcache.cache.stores.journal import Journal, encode_run


def append(folder, runs, job=""):
    folder.mkdir(exist_ok=True)
    for _ in range(runs):
        Journal(str(folder)).append(
            encode_run([Tally(time.time(), job, "p", "hit", "", "answered", 1, 0, 1.0, 0.5, 10)])
        )


def jobs(folder):
    return [row.job for row in Journal(str(folder)).read()]


def size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_parallel_commands_are_all_counted(project):
    for process in [project.start("run", "--prompt", "Hello") for _ in range(6)]:
        process.communicate()
    data = project.modelcache("stats", "--json").json
    assert (data["hits"], data["misses"]) == (5, 1)


def test_runs_that_join_files_at_once_lose_and_double_nothing(tmp_path):
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(append, [tmp_path] * 4, [500] * 4))
    assert len(jobs(tmp_path)) == 2000
    assert len(list(tmp_path.iterdir())) < 500


def test_a_reader_misses_nothing_while_files_are_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_MAX_SMALL_FILES", 1)
    append(tmp_path, 100, "early")
    writer = threading.Thread(target=append, args=(tmp_path, 1500))
    writer.start()
    seen = {jobs(tmp_path).count("early")}
    while writer.is_alive():
        seen.add(jobs(tmp_path).count("early"))
    assert seen == {100}


def test_merged_caches_count_a_shared_run_once(tmp_path):
    left, right = tmp_path / "left", tmp_path / "right"
    append(left, 30, "shared")
    shutil.copytree(left, right)
    for folder in (left, right):
        append(folder, 200, folder.name)
    for _ in range(3):
        shutil.copytree(right, left, dirs_exist_ok=True)
        assert sorted(jobs(left)) == ["left"] * 200 + ["right"] * 200 + ["shared"] * 30
        Journal(str(left)).compact()


def test_stays_bounded_by_dropping_the_oldest_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 20_000)
    append(tmp_path, 500, "old")
    append(tmp_path, 50, "new")
    Journal(str(tmp_path)).compact()
    assert 15_000 - 200 < size(tmp_path) <= 20_000
    assert jobs(tmp_path).count("new") == 50


def test_copies_of_the_same_runs_push_no_run_out(tmp_path, monkeypatch):
    append(tmp_path, 100)
    monkeypatch.setattr(journal, "MAX_BYTES", size(tmp_path) * 3 // 2)
    for path in list(tmp_path.iterdir()):
        shutil.copy(path, tmp_path / f"9{path.name}")
    Journal(str(tmp_path)).compact()
    assert len(jobs(tmp_path)) == 100


@pytest.mark.parametrize(
    "old, new",
    [("]]}", ""), ('"format": 2', '"format": 3'), ("0.5", "NaN"), (",10,", ",-10,"), (",10,", ',"10",'), ('"p",', "")],
)
def test_a_damaged_run_is_skipped(tmp_path, old, new):
    append(tmp_path, 1, "damaged")
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text().replace(old, new))
    (tmp_path / "noise.runs.jsonl").write_bytes(b"\xff\0\n[]\n" + b"[" * 100_000)
    append(tmp_path, 1, "sound")
    assert jobs(tmp_path) == ["sound"]


def test_leaves_other_files_and_links_alone(tmp_path):
    append(tmp_path / "other", 1, "outside")
    folder = tmp_path / "journal"
    folder.mkdir()
    (folder / "link.runs.jsonl").symlink_to(next((tmp_path / "other").iterdir()))
    (folder / "notes.txt").write_text("mine")
    append(folder, 200)
    assert jobs(folder) == [""] * 200
    assert (folder / "link.runs.jsonl").exists() and (folder / "notes.txt").exists()
