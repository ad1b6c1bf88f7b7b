"""Scripts that ask in every API, plain and streamed, under `exec` and at the gate, while some streams break off.

A script always gets the provider's own answer, and one that was complete is never paid for again.
"""

import hashlib
from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule
from proxy import wire
from proxy.embedder import embedding, inputs_of, vector
from proxy.every_api import APIS, ask, asked, said
from proxy.fronts import REAL_KEY, Exec, open_gate, verdict

from support.searching import ProjectMachine, costly

TEXTS = st.sampled_from(["one", "one ", "Grüße"])


def answer(*question):
    return f"Grüße, {int(hashlib.sha256(repr(question).encode()).hexdigest()[:6], 16)}"


class Scripts(ProjectMachine):
    """Under `exec`, a command's second identical request is a question of its own, and so on."""

    @initialize(uses_gate=st.booleans())
    def start(self, uses_gate):
        env, self.model.default = self.project.env, self.provider
        env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), self.model.origin)
        env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), REAL_KEY)
        self.front = self.resources.enter_context(open_gate(self.project) if uses_gate else Exec(self.project))
        self.uses_gate, self.breaks_off = uses_gate, False
        self.stored, self.seen, self.embedded = set(), Counter(), set()

    def provider(self, request):
        if request.path.endswith("/embeddings"):
            return embedding("test-model-1")(request)
        reply = wire.saying(*answer(*asked(request)).partition(" "))(request)
        return wire.stream(*list(reply.body)[:1]) if self.breaks_off else reply

    @rule()
    def next_job(self):
        self.front.again()
        self.seen.clear()

    @rule(
        requests=st.lists(
            st.tuples(TEXTS, st.sampled_from([0, 0, 0.2]), st.sampled_from(["plain", "stream", "broken stream"])),
            min_size=3,
            max_size=8,
        ),
        api=st.sampled_from(APIS),
        user=st.sampled_from([None, "ann"]),
    )
    def ask(self, requests, api, user):
        for text, temperature, form in requests:
            question, calls, self.breaks_off = (api, text, temperature), self.model.calls, form == "broken stream"
            numbered = question, 0 if self.uses_gate else self.seen[question]
            response = ask(self.front, api, text, form != "plain", user, temperature)
            is_hit = numbered in self.stored
            assert (verdict(response) == "hit", self.model.calls - calls) == (is_hit, 0 if is_hit else 1)
            if is_hit or not self.breaks_off:
                assert said(api, response) == answer(*question)
                self.stored.add(numbered)
                self.seen[question] += 1

    @rule(texts=st.lists(TEXTS | st.sampled_from("abcdef"), min_size=1, max_size=6), dimensions=st.sampled_from([4, 8]))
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


TestScripts = Scripts.TestCase
TestScripts.settings = costly(4)
