"""Cutting a file's diff in two."""

import base64
import random

import pytest

from modelcache.inputs.halves import cut_in_two
from modelcache.masking.labels import Labels
from modelcache.masking.placeholders import Placeholders
from modelcache.masking.secrets import SecretScanner
from support.repository import Repository


def source(edits=()):
    steps = "".join(f"        step{step}_{{0}}()\n" for step in range(9))
    methods = [
        f"    def method{n}(self):\n{steps.format(n)}        return {dict(edits).get(n, n)}\n\n" for n in range(40)
    ]
    return "class Cart:\n" + "".join(methods)


@pytest.fixture
def diff(project):
    repository = Repository(project)
    repository.commit({"cart.py": source()})

    def of(name, text):
        repository.write(name, text)
        repository.git("add", name)
        return next((file.path, file.lines) for file in repository.diff("HEAD").files if file.path == name)

    return of


def changes(*files):
    return [line for _, lines in files for line in lines if line[0][0] in "+-"]


def smallest_parts(file):
    halves = cut_in_two(file)
    return [part for half in halves for part in smallest_parts(half)] if halves else [file]


def test_the_cut_is_between_hunks_and_the_second_part_says_where_it_is(diff):
    file = diff("cart.py", source({3: "x", 30: "y"}))
    first, second = cut_in_two(file)
    assert first == diff("cart.py", source({3: "x"}))
    alone = diff("cart.py", source({30: "y"}))[1]
    assert [line for line in second[1] if line[1]] == [line for line in alone if line[1]]


def test_an_edit_of_another_hunk_leaves_the_other_part_as_it_was(diff):
    edits = dict.fromkeys(range(0, 40, 2), "x")
    first, second = cut_in_two(diff("cart.py", source(edits)))
    moved = cut_in_two(diff("cart.py", source({**edits, 1: "(1,\n            2)"})))[1]
    assert [text for text, _ in moved[1]] == [text for text, _ in second[1]]
    assert cut_in_two(diff("cart.py", source({**edits, 39: "y"})))[0] == first


def test_a_new_file_is_cut_at_the_start_of_a_block(diff):
    first, second = cut_in_two(diff("new.py", source()))
    assert first[1][-1] == ("...", 0)
    assert second[1][:4] == [("added: new.py", 1), ("...", 0), (" class Cart:", 1), ("...", 0)]
    assert second[1][4][0].startswith("+    def method")


@pytest.mark.parametrize(
    "name, text", [("cart.py", source({1: "x", 2: "y", 39: "z"})[:-2]), ("new.py", source()[:900])]
)
def test_cutting_again_and_again_ends_with_every_changed_line_once(diff, name, text):
    file = diff(name, text)
    parts = smallest_parts(file)
    assert changes(*parts) == changes(file) and len(parts) == len(changes(file))
    assert {lines[0] for _, lines in parts} == {file[1][0]}


def test_no_part_shows_a_line_of_a_private_key(diff):
    body = base64.encodebytes(random.Random(1).randbytes(600)).decode()
    file = diff("key.txt", f"one\n-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\ntwo\n")
    parts = smallest_parts(file)
    shown = "".join(Placeholders(SecretScanner({})).mask(Labels([part], ()).text, "a part") for part in parts)
    assert len(parts) > 2 and not [line for line in body.split() if line in shown]


def test_a_password_stays_with_the_name_that_gives_it_away(diff):
    value = "Tr0ub4dor-and-3"
    assert cut_in_two(diff("cart.py", source({3: f'login(password="{value}")', 30: f'"{value}"'}))) is None
    assert cut_in_two(diff("cart.py", source({3: f'login(password="{value}")', 30: '"other"'})))
