"""JSON and YAML locale files. PyYAML, in C and in Python, is the independent reader."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from modelcache.base.errors import ContractError, UsageError
from modelcache.inputs.split.document import with_answers
from modelcache.inputs.split.strings import split, split_source

TRAPS = ["no", "Yes", "1.0", "~", "a: b", " #x", "#", ":", "- ", "\n", "\n\n", "\n ", "\t", "'", '"', "\\", "---", "a"]
TRAPS += [" ", "\x85", "\u2028", "\r", "\x00", "\x7f", "\U0001f600", "*", "&", "!", ",", "]", "\xa0", "=", "\ufeff"]
# The signs of arguments have tests of their own.
letters = st.characters(codec="utf-8", exclude_characters="%{}|<@$_")
texts = st.lists(st.sampled_from(TRAPS) | letters, max_size=6).map("".join)
trees = st.recursive(
    texts | st.integers() | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
STYLES = [
    "a: Word # note\n",
    "a: Two\n  lines\n",
    "a: &x !!str 'Word'\n",
    'a: " Word\\n"\n',
    "a: |\n  Word\n\n# note\n",
    "a: |+ # note\n\n    Word\n\n",
    "a: >-\n  Two\n  lines\n",
    "a: >2\n    Word\n  more\n",
    "a: &x\n  >\n  Word\n",
]


def translated(document, translate=lambda piece: f"Ü {piece.text}"):
    return with_answers(document, [document.fit(piece, translate(piece)) for piece in document.pieces])


def asked(text, path):
    return {piece.name: piece.text for piece in split(text, path).pieces}


@pytest.mark.parametrize("source", STYLES)
@settings(max_examples=60, deadline=None)
@given(reply=texts.filter(str.strip))
@example(reply="no")
@example(reply="a\nb\n\n c\n \nd\n\te")
def test_any_reply_is_read_back_from_yaml_as_that_string(source, reply):
    source += "b: [Word, 1]\n"
    document = split(source, "en.yml")
    try:
        copy = translated(document, lambda piece: reply)
    except ContractError as error:
        assert "control character" in str(error) and set("|>") & set(source)
        return
    value = yaml.safe_load(source)["a"]
    wanted = {"a": value.replace(value.strip(), reply.strip()), "b": [reply.strip(), 1]}
    assert yaml.load(copy, yaml.SafeLoader) == yaml.load(copy, yaml.CSafeLoader) == wanted
    assert copy.count("# note") == source.count("# note")
    again = split(copy, "de.yml")
    assert all(again.words(piece) == reply.strip() for piece in again.pieces)


@settings(max_examples=150, deadline=None)
@given(tree=trees, reply=texts.filter(str.strip), is_ascii=st.booleans(), path=st.sampled_from(["a.json", "a.yml"]))
def test_only_messages_change_and_an_echo_changes_nothing(tree, reply, is_ascii, path):
    is_json = path == "a.json"
    source = json.dumps([tree], ensure_ascii=is_ascii) if is_json else yaml.dump([tree], sort_keys=False)
    document = split(source, path)
    assert translated(document, lambda piece: piece.text) == source
    assert len({piece.name for piece in document.pieces}) == len(document.pieces)
    sent = {piece.text for piece in document.pieces}

    def replaced(value):
        if isinstance(value, dict):
            return {key: replaced(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [*map(replaced, value)]
        return (
            value.replace(value.strip(), reply.strip()) if str(value).strip() in sent and value == str(value) else value
        )

    assert (json.loads if is_json else yaml.safe_load)(translated(document, lambda piece: reply)) == replaced([tree])


def test_names_are_unique_and_do_not_depend_on_the_words():
    source = '{"a.b": "One", "a": {"b": "Two"}, "c": "", "c": "Three", "": "Four", "d": [1, "Five"]}'
    assert asked(source, "") == {"a\\.b": "One", "a.b": "Two", "c\\2": "Three", "\\1": "Four", "d.1": "Five"}


def test_equal_texts_are_different_questions():
    pieces = split("en:\n  # A button.\n  open: Open\n  state: {open: Open}\n  n: {one: Fish, other: Fish}", "").pieces
    assert [piece.about for piece in pieces] == [
        "key open",
        "key state.open",
        'key n.one; plural form "one"',
        'key n.other; plural form "other"',
    ]
    assert pieces[0].context == ("A button.",)


@pytest.mark.parametrize(
    "source",
    [
        {"@@locale": "en", "open": "Open", "@open": {"description": "A verb", "placeholders": {"n": {"type": "int"}}}},
        {"open": {"message": "Open", "description": "A verb", "placeholders": {"n": {"example": "Some"}}}},
        {"open": {"defaultMessage": "Open", "description": "A verb"}},
    ],
)
def test_a_description_is_a_note_and_no_message(source):
    pieces = split(json.dumps(source), "en.arb").pieces
    assert [(piece.text, piece.about) for piece in pieces] == [("Open", "key open; A verb")]


def test_a_description_among_ordinary_messages_is_one():
    assert len(asked('{"error": {"message": "Lost", "description": "Gone"}, "title": "Home"}', "en.json")) == 3


def test_only_strings_with_words_are_asked():
    silent = ["", " ", "https://example.com/a", "a@example.com", "%s: %d", "{a} / {{b}}", "%Y-%m-%d %H:%M", "42"]
    silent += ["MMM d, yyyy", "$t(a.b)", "@:common.ok", "<0>{n}</0>", "%n %u"]
    spoken = ["a", "May", "Add", "%b %d at %H:%M", "{n, plural, other {files}}", "See https://example.com", "<none>"]
    spoken += ["<your name>"]
    assert list(asked(json.dumps(silent + spoken), "en.json").values()) == spoken


def test_yaml_that_is_no_message_stays():
    kept = "b: *x\nc: [true, no, ~, 1e3, 0x1F, :year, 2020-01-01T10:00:00Z, !ruby/regexp /a/]\n? [k]\n: Odd\n---\n"
    copy = translated(split(f"a: &x Word\n{kept}a: Yes\n", "en.yaml"))
    assert copy == f"a: &x Ü Word\n{kept}a: Ü Yes\n"


def test_escaped_pairs_are_one_character():
    source = '{"a": "Hi \\ud83d\\ude00"}'
    assert asked(source, "a.json") == asked(source, "a.yml") == {"a": "Hi \U0001f600"}


def test_a_rails_copy_names_its_language_and_has_its_plural_forms():
    document = split_source("en:\n  files:\n    one: One file\n    other: '%{count} files'\n", "en.yml", "Russian")
    copy = translated(document)
    assert yaml.safe_load(copy) == {"ru": {"files": dict.fromkeys(["one", "few", "many", "other"], "Ü %{count} files")}}
    assert list(asked(copy, "ru.yml")) == [piece.name for piece in document.pieces]
    assert yaml.safe_load(split_source("en:\n  a: Word\n", "", "no").text) == {"no": {"a": "Word"}}


def test_a_json_copy_names_its_language_and_has_its_plural_forms():
    source = '{\n  "@@locale": "en",\n  "n_one": "A file",\n  "n_other": "Files",\n  "kind_other": "Other"\n}'
    wanted = source.replace('"en"', '"cs_CZ"').replace('  "n_other', '  "n_few": "Files",\n  "n_other')
    assert split_source(source, "en.json", "cs-CZ").text == wanted
    assert split_source(source, "en.json", "").text == source
    assert split_source(plain := source.replace("@@locale", "a"), "en.json", "pirate talk").text == plain
    assert split_source('{"hr": {"a": "Staff"}}', "en.json", "de").text == '{"hr": {"a": "Staff"}}'


@pytest.mark.parametrize("path", ["a.json", "a.yml", "a.po", ""])
def test_an_empty_file_has_no_messages(path):
    assert split_source("\n", path, "de").pieces == []


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("a.json", '{\n"a": "b"\n"c"}', "a.json, line 3, column 1: not valid JSON"),
        ("", '{"a": "b', "the input, line 1, column 7: not valid JSON"),
        ("a.json", '{"a":\n"b\\ud83d"}', "line 2, column 1: .*surrogate"),
        ("a.json", "[" * 5000, "levels deep"),
        ("a.yml", "a: b\nc: d: e\n", "a.yml, line 2, column 5: not valid YAML"),
        ("a.yml", "a: *b\n", "line 1, column 4: .*anchor"),
        ("a.yml", "a: b\x01\n", "line 1, column 5"),
        ("a.yml", "- " * 5000, "levels deep"),
        ("", "Just prose.", "not a single value"),
    ],
    ids=range(9),
)
def test_an_invalid_file_is_refused(path, text, message):
    with pytest.raises(UsageError, match=message):
        split(text, path)


def test_json_loads_no_yaml_parser():
    code = "import sys; from modelcache.inputs.split.strings import split; split('[]', ''); print(*sys.modules)"
    assert "ruamel.yaml" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
