"""Calls in flight: many at once, across replicas, and while things fail."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest
import requests

from support.gate import HeldReply, wait_until
from support.model_server import Response, completion
from support.postgres import PostgresServer, query


@pytest.fixture(params=["sqlite", "postgres"])
def replicas(request, start_gate):
    db = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else "gate.db"
    return [start_gate(env={"GATE_DB": db}) for _ in range(2)]


@pytest.fixture
def held(model):
    with HeldReply() as reply:
        model.default = reply
        yield reply


def wait_for_requests(gates, count):
    wait_until(
        lambda: sum(gate.metric("misses_in_flight") + gate.metric("waiting_requests") for gate in gates) == count
    )


def test_100_identical_requests_on_two_replicas_make_one_call(replicas, model, held, clients):
    asked = [clients.submit(gate.call) for gate in replicas * 50]
    wait_for_requests(replicas, 100)
    held.release()
    replies = [each.result() for each in asked]
    assert {reply["response"] for reply in replies} == {"the held reply"}
    assert (model.calls, sum(reply["hit"] for reply in replies)) == (1, 99)


def test_another_replica_takes_over_from_one_that_is_killed(replicas, model, held, clients):
    doomed, survivor = replicas
    lost = clients.submit(doomed.call)
    model.wait_for_calls(1)
    model.default = "the second try"
    asked = [clients.submit(survivor.call) for _ in range(50)]
    wait_for_requests([survivor], 50)
    assert model.calls == 1
    doomed.kill()
    assert isinstance(lost.exception(), requests.ConnectionError)
    assert ({each.result()["response"] for each in asked}, model.calls) == ({"the second try"}, 2)


def test_a_failure_is_shared_by_those_who_waited_and_then_forgotten(gate, model, clients):
    with HeldReply(Response({}, 400)) as failure:
        model.script(failure)
        asked = [clients.submit(gate.call, status=502) for _ in range(20)]
        wait_for_requests([gate], 20)
    assert ({each.result()["exit_code"] for each in asked}, model.calls) == ({3}, 1)
    assert gate.call()["stored"]


@pytest.mark.parametrize(("tries", "bad", "status"), [("repairs", " ", 422), ("retries", Response({}, 500), 502)])
def test_a_waiter_with_more_tries_than_its_leader_uses_them(gate, project, model, clients, tries, bad, status):
    with HeldReply(bad) as failure:
        model.script(failure, "good")
        alike = [clients.submit(gate.call, status=status, **{tries: 0}) for _ in range(4)]
        wait_for_requests([gate], 4)
        patient = [clients.submit(gate.call, **{tries: 1}) for _ in range(3)]
        wait_for_requests([gate], 7)
    assert ({each.result()["response"] for each in patient}, model.calls) == ({"good"}, 2)
    assert all(each.result()["error"] for each in alike)
    gate.stop()
    assert project.modelcache("stats", "--json", "--db", "gate.db").json["rejected"] == (tries == "repairs")


def test_slow_misses_hold_up_no_hit_and_take_no_connections(start_gate, postgres, model, held, clients):
    gate = start_gate("--db", url := postgres.new_database(), config="[gate]\nmax_misses = 150")
    model.script("quick")
    gate.call()
    asked = [clients.submit(gate.call, f"slow {number}") for number in range(150)]
    model.wait_for_calls(151)
    assert gate.call()["hit"] and gate.get("/health").json() == {"ok": True}
    assert "too many calls" in gate.call("one more", status=503)["error"]
    assert query(url, "select count(*) from pg_stat_activity where datname = current_database()")[0][0] <= 17
    held.release()
    assert all(each.result()["stored"] for each in asked)
    assert len(query(url, "select key, created_at from responses")) == 151


def test_sigterm_finishes_calls_even_of_clients_that_hung_up(gate, model, held, clients):
    with pytest.raises(requests.ReadTimeout):
        gate.post("/call", json={"prompt": "impatient"}, timeout=(60, 0.3))
    patient = clients.submit(gate.call)
    model.wait_for_calls(2)
    gate.process.terminate()
    wait_until(lambda: "stopping, after 2 calls" in gate.log)
    held.release()
    assert (patient.result()["response"], gate.process.wait(60)) == ("the held reply", 0)
    assert gate.query("select count(*) from responses") == [(2,)]


def test_without_its_database_the_gate_answers_uncached_and_recovers(start_gate, model):
    with PostgresServer() as server:
        gate = start_gate("--db", server.new_database(), config="[gate]\ndaily_calls = 3")
        gate.call()
        server.stop()
        for number in (2, 3):
            reply = gate.call()
            assert (reply["response"], reply["stored"]) == (f"reply {number}", False)
            assert "database is unavailable" in reply["warnings"][0]
        gate.call(status=429)
        assert gate.get("/health").json() == {"ok": True, "database": "down"}
        server.start()
        wait_until(lambda: gate.get("/health").json() == {"ok": True})
        assert (
            wait_until(
                lambda: gate.post("/call", json={"prompt": "Review this diff", "offline": True}).json().get("response")
            )
            == "reply 1"
        )
        gate.call("over the quota", status=429)


def test_a_read_only_database_is_down_and_serves_no_outdated_version(start_gate, model):
    with PostgresServer() as server:
        gate = start_gate("--db", url := server.new_database())

        def set_read_only(value):
            query(url, f"alter system set default_transaction_read_only = {value}")
            query(url, "select pg_reload_conf()")

        assert [gate.call()["hit"] for _ in range(3)] == [False, True, True]
        set_read_only("on")
        wait_until(lambda: gate.call()["hit"] and gate.get("/health").json().get("database") == "down")
        model.default = completion("newer", model="test-model-2")
        assert not gate.call("another")["stored"]
        assert gate.call(offline=True, status=404)["reason"] == "model-changed"
        set_read_only("off")
        wait_until(lambda: len(query(url, "select version from model_versions")) == 2)
        assert gate.get("/health").json() == {"ok": True}


def test_a_frozen_database_is_given_up_on(start_gate, postgres):
    gate = start_gate("--db", url := postgres.new_database())
    gate.call()
    ours = "select pid from pg_stat_activity where datname = current_database() and application_name = 'modelcache'"
    backends = [pid for (pid,) in query(url, ours)]
    try:
        for pid in backends:
            os.kill(pid, signal.SIGSTOP)
        assert gate.call("another")["response"] == "reply 2"
    finally:
        for pid in backends:
            os.kill(pid, signal.SIGCONT)


def test_a_database_that_cannot_be_written_still_serves_hits(gate):
    gate.call()
    with closing(sqlite3.connect(gate.db)) as other:
        other.execute("begin immediate")
        assert gate.call()["hit"]
        assert gate.call("another")["warnings"]
        assert gate.call()["hit"]
