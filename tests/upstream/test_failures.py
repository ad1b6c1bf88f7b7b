"""Retries, quotas, deadlines and limits, through the command."""

import gzip
import itertools
import json
import socket
import threading
import time
from email.utils import formatdate

import pytest

from support.model_server import Response, completion

NOW = {"retry-after-ms": "1"}


def error(status, headers=None, **fields):
    return Response({"error": {"message": "it went wrong", **fields}}, status, headers or {})


def google_details(quota_id, delay):
    return [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]


def ask(project, *flags, **options):
    result = project.run("--prompt", "hi", *flags, **options)
    if result.returncode:
        assert (result.stdout, project.entries()) == ("", [])
    return result


def calls_of_unknown_cost(project):
    spent = project.modelcache("stats", "--json").json["spent"]
    return spent["calls"], spent["unmeasured"]


def test_passing_failures_are_retried(project, model):
    failures = [error(status, NOW) for status in (402, 408, 409, 429, 500, 502, 503, 504, 529)]
    failures += [error(200, NOW, code=502), error(400, {**NOW, "x-should-retry": "true"})]
    model.script(*failures, "at last")
    result = ask(project, "--retries", len(failures))
    assert result.stdout.strip() == "at last"
    assert result.stderr.count("retry") == len(failures)
    assert len({request.client_port for request in model.requests}) == 1


def test_retries_come_to_an_end(project, model):
    model.default = error(503, NOW)
    assert "after 3 tries" in ask(project, "--retries", "2", exits=3).stderr
    assert model.calls == 3


def test_retries_count_against_the_call_budget(project, model):
    model.default = error(503, NOW)
    ask(project, "--retries", "5", "--max-calls", "2", exits=3)
    assert model.calls == 2


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(400), "it went wrong"),
        (error(401), "OPENAI_API_KEY"),
        (error(400, message="API key not valid."), "OPENAI_API_KEY"),
        (error(404), "model's name"),
        (error(400, code="context_length_exceeded"), "too long"),
        (error(429, message="Request too large for this model"), "too long"),
        (error(500, {"x-should-retry": "false"}), "HTTP 500"),
        (error(200, code=403), "inside an HTTP 200"),
        (Response({"choices": [{"message": {"content": "Ha"}, "finish_reason": "stop", "error": "lost"}]}), "lost"),
        (Response(b"<html>\n\x1b[31mSign in" + b" please" * 9000), "Sign in"),
        (Response(b"[" * 100_000), "not a JSON object"),
        (Response(json.dumps(completion("café").body, ensure_ascii=False).encode("latin-1")), "not a JSON object"),
    ],
)
def test_lasting_failures_get_one_try_and_one_short_line(project, model, reply, words):
    model.default = reply
    message = ask(project, "--retries", "3", exits=3).stderr.splitlines()[-1]
    assert words in message
    assert message.isprintable()
    assert len(message) < 600
    assert model.calls == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(429, type="insufficient_quota"),
        error(429, code="project_spend_limit_exceeded"),
        error(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        error(400, message="Your credit balance is too low to access the API."),
        error(402),
        error(200, code=402),
        error(429, details=google_details("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "2s")),
        error(429, {"Retry-After": "7200"}),
        lambda _: error(503, {"Retry-After": formatdate(time.time() + 3 * 3600, usegmt=True)}),
    ],
)
def test_a_used_up_quota_ends_at_once(project, model, reply):
    model.default = reply
    assert "quota is used up" in ask(project, "--retries", "3", exits=6).stderr
    assert model.calls == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(429, {"Retry-After": "600"}),
        error(429, {"Retry-After": "1", "retry-after-ms": "600000"}),
        error(429, details=google_details("GenerateRequestsPerMinute", "600.1s")),
    ],
)
def test_a_wait_past_the_deadline_is_not_begun(project, model, reply):
    model.default = reply
    result = ask(project, "--timeout", "5m", exits=3)
    assert "wait of 10m" in result.stderr
    assert "--timeout" in result.stderr
    assert model.calls == 1


def test_the_retry_does_not_come_before_the_server_allows(project, model):
    arrivals = []

    def limited(_):
        arrivals.append(time.monotonic())
        return error(429, {"Retry-After": "0.7"}) if len(arrivals) == 1 else "fine"

    model.default = limited
    ask(project)
    assert arrivals[1] - arrivals[0] >= 0.7


def test_a_senseless_wait_is_ignored(project, model):
    model.script(error(503, {"Retry-After": "nan", "retry-after-ms": "-5"}), "fine")
    assert ask(project).stdout.strip() == "fine"


def test_the_deadline_holds_against_a_body_that_trickles(project, model):
    model.script(Response(time.sleep(0.05) or b" " for _ in itertools.count()))
    assert "--timeout" in ask(project, "--timeout", "1s", exits=3).stderr
    assert (model.calls, calls_of_unknown_cost(project)) == (1, (1, 1))


@pytest.fixture
def raw_server(project):
    """Serves one connection with the given pieces of bytes, in place of the model."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        project.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

        def serve(pieces):
            with listener.accept()[0] as connection:
                try:
                    for piece in pieces:
                        connection.sendall(piece)
                        time.sleep(0.05)
                    connection.shutdown(socket.SHUT_WR)
                    while connection.recv(65536):
                        pass
                except OSError:
                    pass  # The client has given up.

        yield lambda pieces: threading.Thread(target=serve, args=(pieces,), daemon=True).start()


def test_the_deadline_holds_against_headers_that_trickle(project, raw_server):
    raw_server(itertools.chain([b"HTTP/1.1 200 OK\r\nX-Slow: "], itertools.repeat(b"z")))
    assert "--timeout" in ask(project, "--timeout", "1s", exits=3).stderr


def test_a_body_that_ends_early_is_refused_even_though_it_parses(project, raw_server):
    body = json.dumps(completion("fine").body).encode()
    raw_server([b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body) + 9, body)])
    assert "connection" in ask(project, "--retries", "0", exits=3).stderr
    assert calls_of_unknown_cost(project) == (1, 1)


def test_a_server_that_is_down_is_retried_and_named(project):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        result = ask(project, "--retries", "1", env={"OPENAI_BASE_URL": f"http://{address}/v1"}, exits=3)
    assert address in result.stderr
    assert "after 2 tries" in result.stderr
    assert calls_of_unknown_cost(project) == (0, 0)


def test_a_compressed_reply_is_read(project, model):
    model.script(
        Response(gzip.compress(json.dumps(completion("fine").body).encode()), 200, {"Content-Encoding": "gzip"})
    )
    assert ask(project).stdout.strip() == "fine"


@pytest.mark.parametrize("compressed", [False, True])
def test_a_reply_over_the_limit_is_refused(project, model, compressed):
    if compressed:
        model.script(Response(gzip.compress(b" " * 17_000_000, 1), 200, {"Content-Encoding": "gzip"}))
    else:
        model.script(Response(itertools.repeat(b" " * 100_000)))
    assert "16 MB" in ask(project, exits=3).stderr
    assert model.calls == 1
