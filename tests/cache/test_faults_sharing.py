"""Runs are killed while they write to a remote, to translated pages and to a table, and `exec` while it answers.

The settings are those of test_faults.py. Each test kills a third as many.
"""

import itertools
import json
import os
import random
import shutil
import signal
import threading
import time
from contextlib import suppress

import pytest
import requests
from proxy import wire
from proxy.embedder import embedding, inputs_of, vector
from proxy.every_api import APIS, ask, asked, said
from proxy.fronts import REAL_KEY, Exec, verdict

from modelcache.cache.entry import decode_entry
from support.gate import HeldReply
from support.remotes import Runners
from support.two_routes import TwoRoutes, signed

KILLS = int(os.environ.get("MODELCACHE_TEST_KILLS", "12")) // 3
BOTH = ("--model", "free,paid")


@pytest.fixture
def chance():
    return random.Random(int(os.environ.get("MODELCACHE_TEST_SEED", "1")))


@pytest.fixture
def provider(project, model):
    return TwoRoutes(project, model)


@pytest.fixture
def scratch(project, tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    project.env["TMPDIR"] = str(folder)
    return folder


def kill(process, chance):
    process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
    assert b"Traceback" not in process.communicate(timeout=120)[1]


def test_a_run_removes_its_own_scratch_folders_and_a_killed_runs(project, model, git_server, scratch):
    runners = Runners(project, git_server.new_repository())
    with HeldReply() as held:
        model.script(held, held)
        killed, living = (project.start("run", "--prompt", question) for question in ("One", "Two"))
        model.wait_for_calls(2)
        killed.kill()
        killed.communicate()
        assert len(list(scratch.iterdir())) == 2
        runners.run()
        assert len(list(scratch.iterdir())) == 1
    assert b"warning" not in living.communicate()[1]
    for command in (("stats", "--remote"), ("gc", "--remote"), ("run", "--prompt", "Three", "--offline")):
        project.modelcache(*command, exits=None)
        assert list(scratch.iterdir()) == []


def test_killed_jobs_leave_a_sound_remote_and_their_folders_catch_up(
    project, model, provider, each_kind, scratch, chance
):
    runners = each_kind
    each = ("--prompt", "{{ input }}", "--each", "*.txt", "--json", *BOTH)
    for number in range(KILLS):
        texts = [f"text {number} {item}" for item in range(4)]
        for item, text in enumerate(texts):
            project.write(f"{item}.txt", text)
        runners.write({f"{item:02x}/{item:02x}{number:062x}.json": b"damaged" for item in range(8)})
        provider.free_calls, calls, folder = 2, model.calls, runners.cold()
        job, collector = project.start("run", *each, env=folder), project.start("gc", "--remote")
        model.wait_for_calls(calls + 4)
        time.sleep(chance.uniform(0, 0.5))
        kill(job, chance)
        kill(collector, chance)

        # What the folder has is not paid for again, and goes to the remote with the next miss.
        kept = sum(name.endswith(".json") for name in os.listdir(folder["MODELCACHE_DIR"]))
        retried = runners.run(*each, env=folder).json_lines
        assert sum(line["hit"] for line in retried) >= kept
        runners.run("--prompt", f"Another {number}", "--model", "paid", env=folder)
        shared = runners.run(*each, "--offline")
        assert "warning" not in shared.stderr
        wanted = [signed(line["model"], text) for line, text in zip(retried, texts, strict=True)]
        assert [line["response"] for line in retried] == [line["response"] for line in shared.json_lines] == wanted
    for name, data in runners.entries().items():
        if int(name[5:67], 16) >= KILLS:  # The others were there for `gc` to remove.
            decode_entry(data, name[3:67])


def test_killed_translations_tear_no_page_and_lose_no_correction(project, model, provider, chance):
    project.write("p.json", {"prompt": "{{ input }}", "schema": {"type": "string"}, "split": "markdown"})
    command = ("run", "p.json", "--each", "en/*.md", "--output-dir", "de", "--model", "paid")
    pages = {f"{page:02}.md": [f"page {page} text {number}" for number in range(4)] for page in range(40)}
    corrections, numbers = {}, itertools.count()

    def write_sources():
        for name, texts in pages.items():
            project.write(f"en/{name}", "\n\n".join(texts) + "\n")

    def translation(texts):
        return "\n\n".join(corrections.get(text) or signed("paid", text) for text in texts) + "\n"

    def outputs():
        return {name: (project.path / "de" / name).read_text() for name in pages}

    def edit_sources():
        for texts in pages.values():
            uncorrected = [place for place, text in enumerate(texts) if text not in corrections]
            del texts[chance.choice(uncorrected)]
            texts.insert(chance.randrange(4), f"new text {next(numbers)}")
        write_sources()

    write_sources()
    project.modelcache(*command)
    for _ in range(KILLS):
        for name, texts in chance.sample(sorted(pages.items()), 5):
            if len(corrections.keys() & texts) < 2:
                text = chance.choice(texts)
                corrections[text] = f"{text.upper()} corrected {next(numbers)}"
                project.write(f"de/{name}", translation(texts))
        before = outputs()
        edit_sources()
        watched = chance.choice(sorted(pages))
        process = project.start(*command)
        while process.poll() is None and (project.path / "de" / watched).read_text() == before[watched]:
            pass  # The writing takes milliseconds.
        kill(process, chance)
        assert all(text in (before[name], translation(pages[name])) for name, text in outputs().items())

        if chance.random() < 0.5:
            edit_sources()
        project.modelcache(*command)
        assert outputs() == {name: translation(texts) for name, texts in pages.items()}
        shutil.rmtree(project.cache)
        project.modelcache(*command, "--offline")
    answered = provider.take_answered()
    assert len(set(answered)) == len(answered)


def test_a_killed_run_over_a_table_keeps_its_answers_and_tears_no_output(project, model, provider, chance):
    command = ("run", "--prompt", "{{ row.a }}", "--input", "in.jsonl", "--split", "rows", "--output", "out.jsonl")
    output, rows, jobs = project.path / project.write("out.jsonl", ""), 40, 4
    for number in range(KILLS):
        texts = [f"text {number} {row}" for row in range(rows)]
        project.write("in.jsonl", "".join(f"{json.dumps({'a': text})}\n" for text in texts))
        provider.free_calls, calls, before = 15, model.calls, output.read_text()
        process = project.start(*command, *BOTH, "--jobs", jobs)
        model.wait_for_calls(calls + chance.randint(1, rows))
        kill(process, chance)
        assert output.read_text() == before or len(output.read_text().splitlines()) == rows

        project.modelcache(*command, *BOTH)
        answered = provider.take_answered()
        assert len(answered) <= rows + jobs  # Only the calls in flight are lost.
        for text, line in zip(texts, output.read_text().splitlines(), strict=True):
            assert json.loads(line)["response"] in [signed(route, text) for route, each in answered if each == text]


def test_a_killed_exec_has_stored_each_stream_that_it_ended_and_no_half_of_one(project, model, chance):
    def slowly(request):
        reply = wire.saying("About ", asked(request)[1], ".")(request)
        reply.body = (time.sleep(0.002) or piece for piece in reply.body)
        return reply

    model.default = slowly
    project.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), model.origin)
    project.env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), REAL_KEY)
    for number in range(KILLS):
        questions = []
        with Exec(project) as front, suppress(requests.RequestException):
            for count, api in enumerate(itertools.cycle(APIS)):
                if count == len(APIS):
                    threading.Timer(chance.uniform(0, 0.2), front.process.kill).start()
                questions.append((api, f"text {number} {count}"))
                ask(front, *questions[-1], is_streamed=True)
        with Exec(project) as front:
            for api, text in questions:
                response = ask(front, api, text, is_streamed=True)
                assert said(api, response) == f"About {text}."
                assert verdict(response) == "hit" or text == questions[-1][1]


def test_a_killed_exec_keeps_each_vector_that_it_gave(project, model, chance):
    model.default = embedding()
    project.env["OPENAI_API_KEY"] = REAL_KEY

    def embed(front, texts):
        body = {"model": "test-model", "input": texts}
        reply = front.request("POST", f"{front.urls['openai']}/embeddings", json=body, timeout=60).json()
        assert [item["embedding"] for item in reply["data"]] == [vector(text) for text in texts]

    for number in range(KILLS):
        batches = []
        with Exec(project) as front, suppress(requests.RequestException):
            for count in itertools.count():
                if count == 1:
                    threading.Timer(chance.uniform(0, 0.1), front.process.kill).start()
                batches.append([f"text {number} {count} {item}" for item in range(20)])
                embed(front, batches[-1])
        calls = model.calls
        with Exec(project) as front:
            embed(front, [text for batch in batches for text in batch])
        assert {text for request in model.requests[calls:] for text in inputs_of(request)} <= set(batches[-1])
