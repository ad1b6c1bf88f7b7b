"""Damaged documents, tables, manifests and remotes, through the command: a right result or a clear error."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.forked import ForkedProject
from support.model_server import ModelServer
from support.remotes import KEY, Runners, bare_repository
from support.searching import costly, damaged
from support.translator import answering
from support.two_routes import TwoRoutes, signed

DOCUMENTS = {
    "a.md": "---\ntitle: Title\n---\n# A [link](#a-link)\n\n- *It*\n\n| A cell | `b` |\n|---|---|\n\n```\nx\n```\n",
    "a.mdx": 'import A from "a"\n\n<A b={1}>\n  Some words {b}\n</A>\n\n:::note\nA note\n:::\n',
    "a.json": '{"save": "Save {name}", "list": ["One", 2], "more": {"n": "{n, plural, one {# file} other {# files}}"}}',
    "a.yml": "en:\n  # A comment\n  save: Save %{name}\n  long: >\n    Two\n    lines\n  list: [One, 'Two']\n",
    "a.po": '#, fuzzy\nmsgid "Save %s"\nmsgstr "x"\n\nmsgid "File"\nmsgid_plural "Files"\nmsgstr[0] ""\nmsgstr[1] ""\n',
}
TABLES = {
    "a.csv": 'id,text\r\n1,"Two\nlines, ""quoted"""\r\n2,plain\r\n',
    "a.jsonl": '{"id": 1, "text": "One"}\n\n{"id": 2.5, "text": ["é"]}\n',
}
BAD_INPUT = 2


@contextmanager
def new_project():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        model.default = answering(str)
        yield ForkedProject(Path(folder), model.url), model


def damaged_file(files):
    return st.sampled_from(list(files)).flatmap(lambda name: st.tuples(st.just(name), damaged(files[name].encode())))


@costly(40)
@given(damaged_file(DOCUMENTS))
def test_a_document_is_refused_or_is_translated_once_and_then_stays(file):
    with new_project() as (project, model):
        command = (
            "builtin:translate",
            "--var",
            "lang=de",
            "--input",
            project.write(*file),
            "--output",
            f"de/{file[0]}",
        )
        output, first = project.path / "de" / file[0], project.run(*command, exits=None)
        if first.returncode:
            assert (first.returncode, model.calls, output.exists()) == (BAD_INPUT, 0, False), first.stderr
            assert file[0] in first.stderr
        else:
            written = output.read_bytes()
            again = project.run(*command, "--offline", "--cache-dir", "empty")
            assert (output.read_bytes(), "warning" in again.stderr) == (written, "warning" in first.stderr)


@costly(25)
@given(damaged_file(TABLES))
def test_a_table_gives_the_same_rows_and_the_same_errors_from_the_cache(file):
    with new_project() as (project, _):
        command = ("--prompt", "Row {{ input }}", "--input", project.write(*file), "--split", "rows", "--output", "out")
        results = []
        for flags in ((), ("--offline",)):
            code, output = project.run(*command, *flags, exits=None).returncode, project.path / "out"
            results.append((code, output.exists() and output.read_bytes()))
        assert results[0] == results[1]
        assert results[0][0] in (0, BAD_INPUT)


@st.composite
def badly_merged(draw, data):
    """The data with some lines lost, repeated or moved. Dividers are most of a manifest, and are mostly spared."""
    lines = data.splitlines(keepends=True)
    telling = [number for number, line in enumerate(lines) if len(line) > 5]
    start, other = draw(st.sampled_from(telling)), draw(st.sampled_from(telling))
    end = start + draw(st.sampled_from([1, 2, 4, 12, 20]))
    stretch = lines[start:end]
    if draw(st.booleans()):
        del lines[start:end]
    if draw(st.booleans()):
        lines[other:other] = stretch
    return b"".join(lines)


@costly(40)
@given(st.data())
def test_a_damaged_manifest_gives_the_right_page_or_is_refused(data):
    def translate(texts, **options):
        project.write("en/a.md", "\n\n".join(texts) + "\n")
        return project.run("p.json", "--each", "en/*.md", "--output-dir", "de", "--model", "paid", **options)

    def wanted(texts):
        return "\n\n".join("Mine.\n\nA note." if text == "fourth" else signed("paid", text) for text in texts) + "\n"

    with new_project() as (project, model):
        TwoRoutes(project, model)
        project.write("p.json", {"prompt": "{{ input }}", "schema": {"type": "string"}, "split": "markdown"})
        page, manifest = project.path / "de/a.md", project.path / "de/.modelcache-manifest"
        translate(texts := ["first text", "second text", "third text", "fourth", "fifth text"])
        page.write_text(wanted(texts))
        if data.draw(st.booleans()):  # The correction is recorded once the source changes.
            translate(texts := [*texts, "sixth text"])
        before = page.read_text()
        manifest.write_bytes(data.draw(damaged(manifest.read_bytes()) | badly_merged(manifest.read_bytes())))
        texts[1:2] = data.draw(st.sampled_from([["second text"], ["other words"], []]))
        if (result := translate(texts, exits=None)).returncode:
            assert (result.returncode, manifest.name in result.stderr, page.read_text()) == (BAD_INPUT, True, before)
        else:
            assert page.read_text() == wanted(texts)


@pytest.mark.parametrize("env", [{}, KEY], ids=["unsigned", "signed"])
@costly(2)
@given(st.data())
def test_a_remote_in_which_every_file_is_damaged_gives_no_wrong_answer_and_heals(env, data):
    with new_project() as (project, model):
        TwoRoutes(project, model)
        runners, texts = Runners(project, bare_repository(project.home / "cache.git"), env), ["one", "two", "three"]
        project.write("in.jsonl", "".join(f"{json.dumps({'a': text})}\n" for text in texts))
        command = ("--prompt", "{{ row.a }}", "--input", "in.jsonl", "--split", "rows", "--model", "paid")
        runners.run(*command)
        runners.write({name: data.draw(damaged(file)) for name, file in sorted(runners.files().items())})
        for flags in ((), ("--offline",)):
            answers = [line["response"] for line in runners.run(*command, *flags).json_lines]
            assert answers == [signed("paid", text) for text in texts]
        for upkeep in ("stats", "gc"):
            project.modelcache(upkeep, "--remote")
