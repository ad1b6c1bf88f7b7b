"""Runners that share a folder, a remote or a gate, while a free quota comes and goes.

Each answer is what its model gives uncached, comes from the earliest route that has one, and is paid for once.
"""

import math
import shutil

from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from modelcache import Client
from support.gate import GateProcess
from support.remotes import KEY, bare_repository
from support.s3_server import one_s3_server
from support.searching import ProjectMachine, costly
from support.two_routes import DOWN, USED_UP, TwoRoutes, signed

TEXTS = st.lists(st.sampled_from([f"text {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]), min_size=1, max_size=9)
LISTS = st.sampled_from(["free,paid", "free,paid", "free,paid", "paid,free", "free", "paid"])
OPTIONS = st.sampled_from([{}, {}, {}, {"offline": True}, {"refresh": True}, {"max_calls": 2}, {"max_calls": 5}])
# It leaves room for four answers in a pack.
SMALL_PACKS = {"max_tokens": 64}


class SharedFolder(ProjectMachine):
    def __init__(self):
        super().__init__()
        self.provider = TwoRoutes(self.project, self.model)
        self.known = set()

    def folder(self, runner):
        return self.project.cache

    def packs(self, is_wanted):
        return is_wanted

    def lose(self, runner):
        shutil.rmtree(self.folder(runner), ignore_errors=True)

    @rule(
        texts=TEXTS,
        listed=LISTS,
        options=OPTIONS,
        pack=st.booleans(),
        jobs=st.sampled_from([1, 4]),
        runner=st.integers(0, 2),
        free_calls=st.sampled_from([0, 1, 2, math.inf]),
        refusal=st.sampled_from([USED_UP, DOWN]),
    )
    def ask(self, texts, listed, options, pack, jobs, runner, free_calls, refusal):
        self.provider.free_calls, self.provider.refusal, self.provider.refused = free_calls, refusal, 0
        routes, pack, calls = listed.split(","), self.packs(pack), self.model.calls
        if runner == 0 and self.folder(0) != self.folder(1):
            self.lose(runner)
        answers = self.run(texts, listed, runner, pack, jobs=jobs, **options)
        paid_for = self.provider.take_answered()

        free_of_charge = self.provider.refused if refusal is USED_UP else 0
        assert self.model.calls - calls <= (
            0 if "offline" in options else options.get("max_calls", math.inf) + free_of_charge
        )
        assert len({text for _, text in paid_for}) == len(paid_for)
        for text, answer in zip(texts, answers, strict=True):
            stored = [route for route in routes if (route, pack, text) in self.known and "refresh" not in options]
            asked = [route for route, each in paid_for if each == text]
            assert not (stored and asked)
            if answer.error:
                assert not (stored or asked)
                assert options.keys() & {"offline", "max_calls"} or (listed == "free" and not self.provider.free_calls)
            else:
                assert answer.response == signed((stored or asked)[0], text)
                assert len(routes) == 1 or answer.model == (stored or asked)[0]
        if routes[0] == "paid" or self.provider.free_calls:
            assert {route for route, _ in paid_for} <= {routes[0]}
        self.known |= {(route, pack, text) for route, text in paid_for}

    def run(self, texts, listed, runner, pack, **options):
        with Client(listed, env=self.project.env, cache_dir=self.folder(runner), retries=0, **options) as client:
            return client.run_many(template="{{ input }}", inputs=texts, pack=pack, parameters=SMALL_PACKS)


class OwnFolders(SharedFolder):
    """Runner 0 starts cold each time."""

    def folder(self, runner):
        return self.project.home / f"runner-{runner}"


class Remote(OwnFolders):
    """`gc` runs before each cold start, and must take nothing that is fresh."""

    def __init__(self, s3=None):
        super().__init__()
        url = s3.new_bucket() if s3 else bare_repository(self.project.home / "cache.git")
        self.project.env |= {"MODELCACHE_REMOTE": url, **KEY, **(s3.env if s3 else {})}

    def lose(self, runner):
        super().lose(runner)
        assert "warning" not in self.project.modelcache("gc", "--remote").stderr


@one_s3_server
def test_bucket(s3):
    run_state_machine_as_test(lambda: Remote(s3), settings=costly(3, steps=12))


class Gate(OwnFolders):
    def __init__(self):
        super().__init__()
        self.project.env["GATE_URL"] = self.resources.enter_context(GateProcess(self.project)).url
        self.rounds = 0

    def packs(self, is_wanted):
        """A gate keeps whole packs, so only the same list of texts is sure to hit. That has its own rule."""
        return False

    @rule(count=st.integers(2, 30), free_calls=st.integers(0, 12), most_items=st.sampled_from([1, 2, 4, 4]))
    def ask_in_packs_on_two_cold_runners(self, count, free_calls, most_items):
        self.rounds += 1
        self.provider.free_calls, self.provider.refusal = free_calls, USED_UP
        texts = [f"text {self.rounds} {number}" for number in range(count)]
        self.provider.most_items = most_items
        self.provider.unlucky = set(texts[::9])
        self.lose(0)
        first = self.run(texts, "free,paid", 0, True, jobs=1)
        paid_for = self.provider.take_answered()
        assert sorted(answer.response for answer in first) == sorted(signed(*each) for each in paid_for)
        assert [answer.response for answer in first] == [signed(a.model, t) for a, t in zip(first, texts, strict=True)]
        self.lose(0)
        second = self.run(texts, "free,paid", 0, True, offline=True)
        assert [answer.error or answer.response for answer in second] == [answer.response for answer in first]
        self.provider.most_items = math.inf


TestSharedFolder, TestRemote, TestGate = SharedFolder.TestCase, Remote.TestCase, Gate.TestCase
TestSharedFolder.settings, TestRemote.settings, TestGate.settings = costly(8), costly(2, steps=10), costly(3)
