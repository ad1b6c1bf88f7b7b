"""Scripts that ask in every API, plain and streamed, under `exec` and at the gate, while some streams break off.

A script always gets the provider's own answer with its own secrets in it, and a complete one is never paid for again.
"""

import shutil
from collections import Counter
from textwrap import wrap

from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test
from proxy import wire
from proxy.embedder import embedding, inputs_of, vector
from proxy.every_api import APIS, ask, asked, said
from proxy.fronts import REAL_KEY, Exec, open_gate, verdict

from support.fake_secrets import noise
from support.s3_server import one_s3_server
from support.searching import ProjectMachine, costly

TEXTS = st.sampled_from(["one", "one ", "Grüße"])
# Those that differ only in what fills the braces are one question.
TEMPLATES = TEXTS | st.sampled_from(["use {token} or {token}", "tell {name}@corp.io of {token}"])
FORMS = st.sampled_from(["plain", "stream", "broken stream"])
TOKENS = ["ghp" + "_" + noise(36, seed=seed) for seed in range(3)]


def answer(api, text, temperature):
    return f"{api} at {temperature}: {text}!"


class Scripts(ProjectMachine):
    """Under `exec`, a command's second identical request is a question of its own, and so on."""

    uses_gate = False

    def __init__(self, remote=()):
        super().__init__()
        self.project.env.update(remote)
        env, self.model.default = self.project.env, self.provider
        env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), self.model.origin)
        env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), REAL_KEY)
        self.front = self.resources.enter_context((open_gate if self.uses_gate else Exec)(self.project))
        self.breaks_off = False
        self.stored, self.seen, self.embedded = set(), Counter(), set()

    def provider(self, request):
        if request.path.endswith("/embeddings"):
            return embedding("test-model-1")(request)
        reply = wire.saying(*wrap(answer(*asked(request)), 7, drop_whitespace=False))(request)
        return wire.stream(*list(reply.body)[:1]) if self.breaks_off else reply

    # One rule, since Hypothesis leaves some of several out of each example, and there are few examples.
    @rule(
        requests=st.lists(st.tuples(TEMPLATES, st.sampled_from([0, 0, 0, 0.2]), FORMS), min_size=5, max_size=8),
        api=st.sampled_from(APIS),
        user=st.sampled_from([None, "ann"]),
        token=st.sampled_from(TOKENS),
        inputs=st.lists(TEXTS | st.sampled_from("abcdef"), min_size=1, max_size=6),
        dimensions=st.sampled_from([4, 8]),
        is_new_job=st.sampled_from([False, False, True]),
    )
    def script(self, requests, api, user, token, inputs, dimensions, is_new_job):
        if is_new_job:
            if "MODELCACHE_REMOTE" in self.project.env:  # The runner keeps nothing.
                self.front.__exit__()
                shutil.rmtree(self.project.cache, ignore_errors=True)
            self.front.again()
            last_job, self.seen = self.seen, Counter()
            for last_api, template, temperature in last_job.elements():
                self.ask([(template, temperature, requests[0][2])], last_api, user, token)
        self.ask(requests, api, user, token)
        self.embed(inputs, dimensions)

    def ask(self, requests, api, user, token):
        for template, temperature, form in requests:
            text = template.format(token=token, name=user or "bob")
            question, calls, self.breaks_off = (api, template, temperature), self.model.calls, form == "broken stream"
            numbered = question, 0 if self.uses_gate else self.seen[question]
            response = ask(self.front, api, text, form != "plain", user, temperature)
            is_hit = numbered in self.stored
            assert (verdict(response) == "hit", self.model.calls - calls) == (is_hit, 0 if is_hit else 1)
            if is_hit or not self.breaks_off:
                assert said(api, response) == answer(api, text, temperature)
                self.stored.add(numbered)
                self.seen[question] += 1
        given_away = [*self.front.stored(), *(request.raw.decode() for request in self.model.requests)]
        assert not any(token in text or "bob@" in text for text in given_away)

    def embed(self, texts, dimensions):
        body, calls = {"model": "test-model", "input": texts, "dimensions": dimensions}, self.model.calls
        data = self.front.request("POST", f"{self.front.urls['openai']}/embeddings", json=body, timeout=60).json()[
            "data"
        ]
        wanted = [(index, vector(text, dimensions, "test-model-1")) for index, text in enumerate(texts)]
        assert [(item["index"], item["embedding"]) for item in data] == wanted
        sent = [(text, dimensions) for request in self.model.requests[calls:] for text in inputs_of(request)]
        assert sorted(sent) == sorted({(text, dimensions) for text in texts} - self.embedded)
        self.embedded.update(sent)


class ScriptsAtTheGate(Scripts):
    uses_gate = True


@one_s3_server
def test_cold_runners_with_a_bucket(s3):
    run_state_machine_as_test(
        lambda: Scripts({"MODELCACHE_REMOTE": s3.new_bucket(), **s3.env}), settings=costly(3, steps=8)
    )


TestExec, TestGate = Scripts.TestCase, ScriptsAtTheGate.TestCase
TestExec.settings, TestGate.settings = costly(3, steps=12), costly(3, steps=12)
