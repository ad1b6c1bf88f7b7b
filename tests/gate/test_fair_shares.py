"""One namespace cannot take what is another's, and a lone one may use everything."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from modelcache.cache.stores.pruning import MAX_ROWS
from support.gate import HeldReply, wait_until
from support.postgres import query

TOKENS = '[gate.tokens.a]\ntoken = "a"\n[gate.tokens.b]\ntoken = "b"\nmetrics = true\n'


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, project):
    is_local = request.param == "sqlite"
    return str(project.path / "gate.db") if is_local else request.getfixturevalue("postgres").new_database()


def run_sql(db, sql):
    if db.startswith("postgresql:"):
        return query(db, sql)
    with closing(sqlite3.connect(db, timeout=60)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_held_bodies_leave_room_for_another_namespace(start_gate, model, clients):
    gate = start_gate(config=TOKENS)
    gate.token = "b"

    def send(token):
        return gate.post("/call", data=json.dumps({"prompt": "x"}).ljust(8_000_000), token=token).status_code

    assert send("b") == 200
    with HeldReply() as model.default:
        held = [clients.submit(send, "a") for _ in range(32)]
        wait_until(lambda: gate.metric("waiting_requests") == 31)
        assert (send("b"), send("a")) == (200, 503)
    assert {each.result() for each in held} == {200}
    assert send("a") == 200


def test_entries_are_evicted_from_the_namespace_that_is_over_its_share(start_gate, db, model):
    gate = start_gate("--db", db, config=f'[gate]\nmax_size = "200KB"\n{TOKENS}')
    model.default = "word " * 2000
    for number in range(3):
        gate.call(f"b {number}", token="b")
    for number in range(40):
        gate.call(f"a {number}", token="a")
    wait_until(lambda: run_sql(db, "select sum(size) from responses")[0][0] <= 200_000)
    assert [gate.call(f"b {number}", token="b")["hit"] for number in range(3)] == [True] * 3
    # What b leaves of its half is a's to use.
    assert run_sql(db, "select sum(size) from responses where namespace = 'a'")[0][0] > 130_000
    assert [gate.call(f"a {number}", token="a")["hit"] for number in (39, 0)] == [True, False]


@pytest.mark.parametrize(("table", "row"), [("last_keys", "n, ''"), ("counts", "n")])
def test_rows_are_removed_from_the_namespace_that_is_over_its_share(start_gate, db, table, row):
    gate = start_gate("--db", db, config=TOKENS)
    gate.call(token="b", prompt_name="p")
    gate.stop()
    ((own,),) = run_sql(db, f"select count(*) from {table}")
    assert own > 0
    numbers = f"with recursive up(n) as (select 1 union all select n + 1 from up where n < {MAX_ROWS[table]})"
    rest = ", ''" * 5 + ", 0" * 10 + ", ''" * 5 if table == "counts" else ""
    run_sql(db, f"{numbers} insert into {table} select 'a', {row}, {time.time()} + n / 1e6{rest} from up")
    start_gate("--db", db, config=TOKENS)
    wait_until(lambda: time.sleep(0.3) or run_sql(db, f"select count(*) from {table}")[0][0] <= MAX_ROWS[table])
    counts = dict(run_sql(db, f"select namespace, count(*) from {table} group by namespace"))
    assert counts == {"a": MAX_ROWS[table] * 9 // 10 - own, "b": own}


def test_a_backlog_for_rpm_does_not_hold_up_another_namespace(start_gate, db, model, clients):
    gates = [start_gate("--db", db, "--rpm", 120, config=f'timeout = "2m"\n{TOKENS}') for _ in "12"]
    gates[0].token = gates[1].token = "b"
    started = time.monotonic()
    backlog = [clients.submit(gates[number % 2].call, f"a {number}", token="a") for number in range(150)]
    wait_until(lambda: any(each.done() and "too many calls" in str(each.exception()) for each in backlog))
    before = model.calls
    for number in range(4):
        gates[number % 2].call(f"b {number}", token="b")
    # Each waits for at most one call of a's on each replica, and some slack for a busy machine.
    assert model.calls - before <= 20
    assert model.calls <= 1 + 2 * (time.monotonic() - started)
    # The backlog was let in at the whole rate: 120 calls in half of the timeout.
    assert sum(gate.metric("misses_in_flight") for gate in gates) + model.calls - 4 >= 119
