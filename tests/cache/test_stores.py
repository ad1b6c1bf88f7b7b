"""What every store must do: the folder, SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from modelcache.base.digests import digest
from modelcache.base.errors import ContractError, StoreError, UsageError
from modelcache.base.policy import Policy
from modelcache.base.reply import Reply, Tariff
from modelcache.cache.cache import Cache
from modelcache.cache.entry import Entry, decode_entry, timestamp
from modelcache.cache.outcome import Miss, Outcome
from modelcache.cache.stores import Place, leases, open_store, pruning
from modelcache.cache.stores.database import DatabaseDownError
from modelcache.cache.stores.schema import DATABASE_VERSION
from modelcache.cache.stores.sql import SqlStore, WholeDatabase, open_database
from modelcache.cache.stores.sql_ledger import SqlLedger
from modelcache.cache.versions import Note
from modelcache.protocols.request import Request
from modelcache.upstream.routes import resolve_route
from support.postgres import query
from support.project import REPOSITORY

ROUTE = digest("route")[:16]
sql_only = pytest.mark.parametrize("kind", ["sqlite", "postgres"])


@pytest.fixture(params=["folder", "sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def target(kind, tmp_path, request):
    return request.getfixturevalue("postgres").new_database() if kind == "postgres" else str(tmp_path / "cache")


@pytest.fixture
def connect(target):
    with ExitStack() as stack:
        yield lambda create=True: stack.enter_context(closing(open_database(target, create=create)))


@pytest.fixture
def reopen(kind, target, connect):
    """Each call gives the cache as another process would have it."""
    return lambda: (
        Cache(*open_store(Place(kind, target, pytest.fail)), pytest.fail)
        if kind == "folder"
        else in_database(connect())
    )


@pytest.fixture
def cache(reopen):
    return reopen()


def in_database(database, namespace="default"):
    return Cache(SqlStore(database, namespace), SqlLedger(database, namespace), pytest.fail)


def load(cache, key):
    return cache.store.get([key]).entries.get(key)


def save(cache, entry, replaces=None):
    return cache.store.put([(entry, replaces)])[0]


def versions(cache, route):
    return cache.store.get([], [route]).notes[route]


def entry(name, value="an answer", age=3600):
    created_at = round(time.time() - age, 3)
    reply = Reply(value, "m-1", 11, 7, 0.5, cached_tokens=2, tariff=Tariff("paid", "m", "", "1 2 1 1"), calls=0.5)
    return Entry(digest(name), created_at, 86400.0, "notes", "openai/m", reply, {"a": "b"})


def saved(cache, *args, **options):
    save(cache, made := entry(*args, **options))
    return made


def hit(used, prompt="notes", item=""):
    return Outcome(used.key, prompt, item, None, used.reply, used.created_at, stored=True)


def keys(cache):
    return {listed.key for listed in cache.store.listing()}


def test_a_new_store_has_nothing(cache):
    assert cache.store.is_empty()
    assert (load(cache, digest("a")), cache.ledger.last_key("notes", ""), versions(cache, ROUTE)) == (None, None, {})
    assert [*cache.store.listing(), *cache.ledger.tallies(), *cache.store.delete([])] == []


@pytest.mark.parametrize(
    "value",
    ["nul \0 quote ' percent %s ? NOW \U0001f600", {"b": [1.5, None], "a": {}}, "x" * 10**6],
    ids=["text", "json", "large"],
)
def test_an_entry_comes_back_as_it_was_saved(cache, reopen, value):
    made = saved(cache, "a", value)
    assert decode_entry(load(reopen(), made.key), made.key) == made
    assert not cache.store.is_empty()


def test_entries_and_notes_are_read_and_written_in_batches(cache):
    made = [entry(str(number)) for number in range(1100)]
    assert cache.store.put([(each, None) for each in made[:-1]]) == [True] * 1099
    cache.store.put_note(ROUTE, "m-1", Note(1.5, 1))
    found = cache.store.get([each.key for each in made], ["0" * 16, ROUTE])
    assert [found.entry(each.key) for each in made] == [*made[:-1], None]
    assert (found.notes[ROUTE], found.notes["0" * 16]) == ({"m-1": Note(1.5, 1)}, {})


def test_a_batch_stores_all_but_the_entries_that_newer_ones_have_overtaken(cache):
    saved(cache, "70", "newer", age=10)
    saved(cache, "71", "older", age=9000)
    batch = [entry(str(number), "mine") for number in range(150)]
    assert cache.store.put([(each, None) for each in batch]) == [number != 70 for number in range(150)]
    found = cache.store.get([each.key for each in batch])
    assert [found.entry(each.key).reply.value for each in batch] == ["mine"] * 70 + ["newer"] + ["mine"] * 79


def test_a_batch_of_misses_takes_few_statements(tmp_path, monkeypatch):
    route = resolve_route("openai/one", {}, {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"})
    one = Request(route, route.base_url, {}, {}, route_id="r", policy=Policy(60), prompt_name="p", item="embedding")
    requests, statements = [one._replace(key=digest(str(number))) for number in range(300)], []
    with closing(open_database(str(tmp_path / "gate.db"), create=True)) as database:
        cache, execute = in_database(database), database._execute
        monkeypatch.setattr(database, "_execute", lambda sql, *rest: statements.append(sql) or execute(sql, *rest))
        misses = cache.lookup(requests)
        filled = cache.fill(requests, misses, lambda wanted: [dict.fromkeys(wanted, Reply("a vector"))], 5)
    assert {each.miss for each in misses} == {Miss("new", "the cache is empty")}
    assert all(each.stored for each in filled) and len(statements) < 20


def test_saving_again_replaces(cache):
    saved(cache, "a", "old")
    made = saved(cache, "a", "new")
    assert load(cache, made.key) == made.encode()
    (listed,) = cache.store.listing()
    assert (listed.key, listed.state) == (made.key, "ok")
    assert len(made.encode()) <= listed.size <= 65536


def test_many_entries_are_listed_by_prefix_and_removed(cache):
    made = {saved(cache, str(number)).key for number in range(520)}
    assert {listed.key for listed in cache.store.listing("a")} == {key for key in made if key.startswith("a")}
    assert [listed.key for listed in cache.store.listing(min(made))] == [min(made)]
    assert sorted(listed.key for listed in cache.store.delete(list(cache.store.listing()))) == sorted(made)
    assert cache.store.is_empty()


def test_an_entry_replaced_since_it_was_listed_stays(cache):
    saved(cache, "a")
    listing = list(cache.store.listing())
    time.sleep(0.02)
    made = saved(cache, "a", "newer", age=0)
    assert cache.store.delete(listing) == []
    assert load(cache, made.key) == made.encode()


def test_versions_are_kept_for_each_route_and_an_older_note_undoes_nothing(cache, reopen):
    newest = Note(3.5, 2, {"m-2": 1})
    for route, version, note in [
        (ROUTE, "m-1", Note(1.5, 1)),
        (ROUTE, "m-2", Note(2.5, 1, {"m-1": 1})),
        (ROUTE, "m-1", newest),
        (ROUTE, "m-1", Note(1.5, 1)),
        ("0" * 16, "x", Note(4.5, 1)),
    ]:
        cache.store.put_note(route, version, note)
    assert versions(reopen(), ROUTE) == {"m-1": newest, "m-2": Note(2.5, 1, {"m-1": 1})}


def test_a_late_answer_does_not_replace_a_newer_one(cache, reopen):
    newer = saved(cache, "a", "newer", age=10)
    assert not save(reopen(), entry("a", "late", age=20))
    assert load(cache, newer.key) == newer.encode()


@pytest.mark.parametrize(("ahead", "was_there_before"), [(60, True), (86400, True), (86400, False)])
def test_an_entry_from_a_clock_that_is_ahead_can_be_replaced(cache, ahead, was_there_before):
    wrong, fresh = saved(cache, "a", age=-ahead), entry("a", "fresh", age=0)
    assert save(cache, fresh, replaces=wrong.created_at if was_there_before else 0)
    assert load(cache, fresh.key) == fresh.encode()


def test_recording_notes_the_last_key_and_the_last_use(cache, reopen):
    first, second, unused = saved(cache, "a"), saved(cache, "b"), saved(cache, "c")
    time.sleep(0.02)
    cache.record([hit(first, item="x"), hit(first, item="y")], "")
    cache.record([hit(second, item="y")], "")
    again = reopen()
    assert [again.ledger.last_key("notes", item) for item in ("x", "y", "z")] == [first.key, second.key, None]
    assert min(again.store.listing(), key=lambda listed: listed.used_at).key == unused.key


def test_counts_add_up_across_parallel_writers(reopen):
    made = entry("a")
    failed = Outcome(made.key, "notes", "", Miss("changed", "", ("system",)), error=ContractError("no"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda cache: cache.record([hit(made), hit(made), failed], "job 1"), [reopen(), reopen()] * 6))
    sums = {}
    for row in reopen().ledger.tallies():
        counts = row.requests, row.rejected, row.tokens, row.seconds
        sums[row[1:6]] = [old + new for old, new in zip(sums.get(row[1:6], [0] * 4), counts, strict=True)]
    assert sums == {
        ("job 1", "notes", "hit", "", "answered"): [24, 0, 24 * 18, 12.0],
        ("job 1", "notes", "changed", "system", "failed"): [12, 12, 0, 0],
    }


def test_a_lock_excludes_threads_and_other_openers(reopen):
    inside, overlaps = threading.Lock(), []

    def hold(cache):
        with cache.store.lock(digest("a"), 60):
            overlaps.append(not inside.acquire(blocking=False))
            time.sleep(0.01)
            inside.release()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, [reopen(), reopen()] * 4))
    assert overlaps == [False] * 8


def test_a_wait_for_a_lock_ends_and_other_keys_are_free(cache, reopen):
    with cache.store.lock(digest("a"), 5):
        for waiter in (cache, reopen()):
            with pytest.raises(StoreError, match="has been asking the same"), waiter.store.lock(digest("a"), 0.05):
                pass
            with waiter.store.lock(digest("b"), 5):
                pass


def test_tidying_keeps_entries_counts_and_held_locks(cache, reopen):
    made = saved(cache, "a")
    cache.record([hit(made)], "")
    with cache.store.lock(made.key, 5):
        (other := reopen()).store.tidy()
        other.ledger.tidy()
        with pytest.raises(StoreError), other.store.lock(made.key, 0):
            pass
    assert (keys(other), [row.requests for row in other.ledger.tallies()]) == ({made.key}, [1])


@sql_only
def test_a_lease_outlives_its_term_while_its_holder_lives(cache, reopen, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.0)
    with cache.store.lock(digest("a"), 5), pytest.raises(StoreError), reopen().store.lock(digest("a"), 1.5):
        pass


@sql_only
def test_namespaces_share_nothing(connect):
    ours, theirs = in_database(database := connect(), "ours"), in_database(database, "theirs")
    made = saved(theirs, "a")
    theirs.store.put_note(ROUTE, "m-2", Note(1.0))
    theirs.record([hit(made)], "")
    with theirs.store.lock(made.key, 5), ours.store.lock(made.key, 0):
        assert ours.store.is_empty()
    assert ((load(ours, made.key), versions(ours, ROUTE)), ours.ledger.last_key("notes", "")) == ((None, {}), None)
    assert [*ours.store.listing(), *ours.ledger.tallies(), *ours.store.delete(list(theirs.store.listing()))] == []
    assert (load(theirs, made.key), versions(theirs, ROUTE)) == (made.encode(), {"m-2": Note(1.0)})
    save(ours, made)
    whole = WholeDatabase(database)
    assert [listed.namespace for listed in whole.delete(list(whole.listing())[:1])] == ["ours"]
    assert keys(theirs) == {made.key}


@sql_only
def test_names_that_an_index_would_refuse_are_counted(cache):
    long = "".join(chr(0x10000 + number * 37) for number in range(3000))
    cache.record([hit(entry("a"), "\0" + long + end) for end in "ab"], long)
    assert [row.requests for row in cache.ledger.tallies()] == [2]


@sql_only
def test_pruning_goes_by_age_and_then_by_last_use(cache, connect):
    _, in_use, _, recent = (saved(cache, str(hours), age=hours * 3600) for hours in (9, 3, 2, 1))
    cache.record([hit(in_use)], "")
    assert pruning.prune(connect(), 5 * 3600, 10**6) == 1
    assert pruning.prune(connect(), float("inf"), int(2.5 * len(recent.encode()))) == 1
    assert keys(cache) == {in_use.key, recent.key}


@sql_only
def test_only_the_size_prunes_what_never_expires_and_its_notes_stay_with_it(cache, connect):
    day, now = 86400, time.time()
    save(cache, lasting := entry("lasting", age=90 * day)._replace(max_age=float("inf")))
    saved(cache, "old", age=90 * day)
    for version, age in {"m-0": 100, "m-1": 90, "m-2": 60}.items():
        cache.store.put_note(ROUTE, version, Note(now - age * day, 1))
    assert pruning.prune(connect(), 30 * day, 10**6) == 1
    assert (keys(cache), set(versions(cache, ROUTE))) == ({lasting.key}, {"m-1", "m-2"})
    assert pruning.prune(connect(), 30 * day, 1) == 1


@sql_only
def test_a_large_run_is_recorded(cache):
    made = saved(cache, "a")
    cache.record([hit(made, f"prompt {number}") for number in range(1200)], "")
    assert (len(cache.ledger.tallies()), cache.ledger.last_key("prompt 1199", "")) == (1200, made.key)


@sql_only
def test_a_database_of_schema_1_is_migrated_by_the_gate_alone(kind, target, connect):
    lasting = entry("lasting")._replace(max_age=float("inf"))
    script = (REPOSITORY / "tests/formats/gate-1.sql").read_text(encoding="utf-8") + (
        f"INSERT INTO responses VALUES('default','{lasting.key}','{timestamp(lasting.created_at)}',1,1,"
        f"X'{lasting.encode().hex()}');"
    )
    if kind == "sqlite":
        with closing(sqlite3.connect(target)) as connection:
            connection.executescript(script)
    else:
        query(
            target, script.replace(" BLOB ", " BYTEA ").replace(",X'", ",'\\x").replace(" TEXT ", ' TEXT COLLATE "C" ')
        )
    before = list(SqlStore(upkeep := connect(create=False)).listing())
    assert ([listed.state for listed in before], upkeep.read("SELECT * FROM modelcache_schema")) == (["ok"] * 2, [(1,)])

    assert [(row.requests, row.tokens) for row in SqlLedger(upkeep, None).tallies()] == [(1, 18)]

    connect()
    cache, route = in_database(database := connect()), "55f1f5a149578600"
    assert (list(cache.store.listing()), [row.requests for row in cache.ledger.tallies()]) == (before, [1])
    assert versions(cache, route) == {"test-model-1": Note(pytest.approx(1798886141.3188667, abs=1e-3))}
    cache.store.put_note(route, "test-model-1", note := Note(1.9e9, 1, {"other": 2}))
    assert versions(cache, route) == {"test-model-1": note}
    assert database.read("SELECT key FROM responses WHERE expires = 0") == [(lasting.key,)]


def test_a_sqlite_that_is_too_old_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 24, 0))
    with pytest.raises(StoreError, match=r"needs 3\.25 or later"):
        open_database(str(tmp_path / "gate.db"), create=True)
    assert not list(tmp_path.iterdir())


@sql_only
def test_housekeeping_rows_are_bounded(cache, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_ROWS", {"last_keys": 10, "counts": 10})
    made = entry("a")
    for number in range(30):
        cache.record([hit(made, item=str(number))], f"job {number}")
    cache.ledger.tidy()
    assert 0 < len(cache.ledger.tallies()) <= 10
    assert [cache.ledger.last_key("notes", item) for item in ("0", "29")] == [None, made.key]


@sql_only
def test_a_newer_schema_is_refused_and_left_alone(cache, connect):
    made = saved(cache, "a")
    (database := connect()).write("UPDATE modelcache_schema SET version = 99")
    with pytest.raises(StoreError, match="schema version 99"):
        connect()
    assert database.read("SELECT version FROM modelcache_schema") == [(99,)]
    assert keys(cache) == {made.key}


@sql_only
def test_only_the_gate_creates_a_database_and_many_may_at_once(connect):
    with pytest.raises(StoreError, match="check its name"):
        connect(create=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(connect, [True] * 4))
    assert connect(create=False).read("SELECT version FROM modelcache_schema") == [(DATABASE_VERSION,)]


@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/x", "postgresql://me:x@hunter2@127.0.0.1:1/x"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError) as refusal:
        open_database(url, create=True)
    assert "hunter2" not in str(refusal.value)


def test_a_full_disk_stops_writes_and_not_reads(postgres):
    with closing(open_database(postgres.new_database(), create=True)) as database:
        kept = saved(cache := in_database(database), "kept")
        with pytest.raises(DatabaseDownError):
            database.write("DO $$ BEGIN RAISE disk_full; END $$")
        assert database.is_failing and load(cache, kept.key)
