"""--split markdown and strings, through the command and the Python API."""

import json
import shutil

import pytest
from cache.test_pinned_keys import NOWHERE

from modelcache import Client, UsageError
from support.model_server import Response, completion
from support.pages import shout
from support.project import REPOSITORY
from support.translator import answering, items_of, texts_of

TRANSLATE = ("builtin:translate", "--var", "lang=German")
SITE = (*TRANSLATE, "--each", "docs/**/*", "--output-dir", "de")
PAGE = """\
---
title: The guide
layout: page
---

# Install it {#install}

Run the tool
twice, and read [the notes](notes.md).

```sh
never sent
```

- First step
- Second step
"""
TRANSLATED = """\
---
title: THE GUIDE
layout: page
---

# INSTALL IT {#install}

RUN THE TOOL TWICE, AND READ [THE NOTES](notes.md).

```sh
never sent
```

- FIRST STEP
- SECOND STEP
"""


@pytest.fixture(autouse=True)
def site(project, model):
    model.default = answering(shout)
    project.write("docs/a.md", PAGE)
    project.write("docs/sub/b.md", "# Other page\n\nSome more words.\n")


def output(project, name="a.md"):
    return (project.path / "de" / name).read_text()


def edit(project, name, old, new):
    text = (project.path / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def asked(model, since=0):
    return [text for request in model.requests[since:] for text in texts_of(request)]


def test_pages_go_out_in_one_call_in_order_with_their_context(project, model):
    result = project.run(*SITE)
    assert (output(project), output(project, "sub/b.md")) == (TRANSLATED, "# OTHER PAGE\n\nSOME MORE WORDS.\n")
    (request,) = model.requests
    assert [text[:9] for text in texts_of(request)] == [
        *("The guide", "Install i", "Run the t", "First ste", "Second st", "Other pag", "Some more")
    ]
    assert b"never sent" not in request.raw
    assert 'item3 to item5: under "The guide" > "Install it"' in request.system
    assert "7 pieces: 0 hits, 7 misses" in result.stderr


def test_an_edit_costs_its_paragraph_and_wrapping_costs_nothing(project, model):
    project.run(*SITE)
    edit(project, "docs/a.md", "tool\ntwice, and", "tool twice,\nand")
    assert "0 misses; 0 calls" in project.run(*SITE).stderr
    edit(project, "docs/a.md", "First step", "A new step")
    explained = project.run(*SITE, "--explain-key")
    assert "miss: text changed (1 of 5 pieces)" in explained.stdout
    assert output(project) == TRANSLATED
    project.run(*SITE)
    assert (asked(model, 1), output(project)) == (["A new step"], TRANSLATED.replace("FIRST STEP", "A NEW STEP"))
    assert '"Install it"' in model.requests[1].system


@pytest.mark.parametrize("lost", ["de", ".model-cache"])
def test_the_cache_or_the_output_alone_is_enough(project, model, lost):
    project.run(*SITE)
    shutil.rmtree(project.path / lost)
    edit(project, "docs/a.md", "First step", "A new step")
    project.run(*SITE)
    assert (asked(model, 1), output(project)) == (["A new step"], TRANSLATED.replace("FIRST STEP", "A NEW STEP"))


def test_a_correction_outlives_refresh_and_another_model_but_not_its_source(project, model):
    project.run(*SITE)
    edit(project, "de/a.md", "FIRST STEP", "Erster Schritt")
    for flags in (("--refresh",), ("--model", "openai/other")):
        before = model.calls
        assert "1 correction kept" in project.run(*SITE, *flags).stderr
        assert (len(asked(model, before)), "Erster Schritt" in output(project)) == (6, True)
    edit(project, "docs/a.md", "First step", "A new step")
    assert "de/a.md: the source has changed under the corrections at line 14" in project.run(*SITE).stderr
    assert output(project) == TRANSLATED.replace("FIRST STEP", "A NEW STEP")


@pytest.mark.parametrize("step", [1, -1])
def test_a_run_for_one_page_and_one_for_all_know_each_others_corrections(project, step):
    first, second = [SITE, (*TRANSLATE, "--input", "docs/sub/b.md", "--output", "de/sub/b.md")][::step]
    project.run(*first)
    edit(project, "de/sub/b.md", "SOME MORE", "Mehr")
    project.run(*second)
    assert output(project, "sub/b.md") == "# OTHER PAGE\n\nMehr WORDS.\n"


def test_a_link_to_a_heading_works_whichever_pages_are_in_the_run(project, model):
    model.default = answering(lambda text: text.replace("Install", "Einrichten"))
    project.write("docs/a.md", "See [this](sub/b.md#install) and [that](sub/b.md#install-1).\n")
    project.write("docs/sub/b.md", source := "# Guide\n\n## Install\n\n### Install\n")
    wanted = (
        '# Guide\n\n## Einrichten<a id="install"></a>\n\n### Einrichten<a id="install-1"></a><a id="install_1"></a>\n'
    )
    assert project.run(*TRANSLATE, "--input", "docs/sub/b.md").stdout == wanted
    project.run(*SITE)
    assert output(project, "sub/b.md") == wanted
    # The anchors are neither a person's correction nor a part of the kept answer.
    shutil.rmtree(project.cache)
    project.write("docs/sub/b.md", source.replace("## Install\n\n", "", 1))
    assert "correction" not in project.run(*SITE, "--offline").stderr
    assert output(project, "sub/b.md") == '# Guide\n\n### Einrichten<a id="install"></a>\n'


def test_translations_among_the_sources_are_not_translated_again(project):
    for language in ("de", "fr", "de"):
        project.run("builtin:translate", "--var", f"lang={language}", *SITE[3:-1], f"docs/{language}")
    assert len(list(project.path.glob("docs/**/*.md"))) == 6


def test_answers_that_slipped_to_other_items_are_asked_again(project, model):
    texts = ["Run `one` now.", "Plain words.", "Other words.", "Run `two` now.", "Run `three` now.", "The end."]
    project.write("docs/a.md", "\n\n".join(texts))

    def slipping(request):
        model.default = answering(shout)
        return dict(zip(items_of(request), [shout(texts[n]) for n in (0, 2, 3, 3, 4, 5)], strict=True))

    model.default = slipping
    assert project.run(*TRANSLATE, "--input", "docs/a.md").stdout.strip() == shout("\n\n".join(texts))
    assert asked(model, 1) == texts[1:3]


def test_plain_answers_that_have_each_others_names_are_asked_again(project, model):
    german = {
        "It builds in Firefox 120.": "Es baut in Firefox 120.",
        "Post a message.": "Eine Nachricht senden.",
        "It is slower in Safari.": "In Safari ist es langsamer.",
    }
    project.write("docs/a.md", "\n\n".join(german))
    model.default = answering(german.get)
    model.script(lambda request: dict(zip(items_of(request), reversed(german.values()), strict=True)))
    assert project.run(*TRANSLATE, "--input", "docs/a.md").stdout.strip() == "\n\n".join(german.values())
    assert asked(model, 1) == [*german][::2]


def test_a_remark_on_a_short_piece_is_rejected_and_quotes_around_it_are_dropped(project, model):
    replies = iter(['"Usage" translates to "Nutzung" in German.', '"Nutzung"'])
    model.default = lambda _request: next(replies)
    assert project.run(*TRANSLATE, "--split", "markdown", stdin="# Usage\n").stdout == "# Nutzung\n"
    assert "stands under" not in model.requests[0].system


def test_a_page_stays_when_the_calls_run_out(project, model):
    project.run(*SITE)
    shutil.rmtree(project.path / "de")
    edit(project, "docs/a.md", "First step", "A new step")
    result = project.run(*SITE, "--max-calls", 0, exits=5)
    assert "docs/a.md: no answer yet for line 15" in result.stderr
    assert output(project) == TRANSLATED.replace("FIRST STEP", "A new step")
    project.run(*SITE)
    assert output(project) == TRANSLATED.replace("FIRST STEP", "A NEW STEP")


def test_a_refresh_that_runs_out_of_calls_keeps_the_earlier_answers(project):
    project.run(*SITE)
    project.run(*SITE, "--refresh", "--max-calls", 0, exits=5)
    assert output(project) == TRANSLATED


def test_an_incomplete_page_is_never_printed(project, model):
    model.default = answering(lambda text: "" if "First" in text else shout(text))
    assert project.run(*TRANSLATE, "--input", "docs/a.md", exits=4).stdout == ""


def test_the_output_of_a_deleted_source_goes_unless_it_was_edited(project):
    project.write("docs/c.md", "Third page.\n")
    project.run(*SITE)
    edit(project, "de/c.md", "THIRD", "Dritte")
    for name in ("c.md", "sub/b.md"):
        (project.path / "docs" / name).unlink()
    result = project.run(*SITE)
    assert "removed sub/b.md from de" in result.stderr
    assert "left c.md in de" in result.stderr
    assert sorted(path.name for path in (project.path / "de").iterdir()) == [".modelcache-manifest", "a.md", "c.md"]


def test_files_come_back_as_they_were_saved(project, model):
    model.default = answering(str)
    files = {
        "empty.md": b"",
        "code.md": b"```\nx\n```",
        "windows.md": b"\xef\xbb\xbf" + PAGE.replace("\n", "\r\n").encode(),
        "mixed.md": b"One line\r\nand more.\n\nNo end",
        "plain.txt": b"Not Markdown.\n",
    }
    for name, data in files.items():
        project.write(f"docs/{name}", data)
    project.run(*SITE)
    assert {name: (project.path / "de" / name).read_bytes() for name in files} == files


def test_a_file_that_no_mode_fits_keeps_its_key_and_its_corrections(project, model):
    project.write("docs/notes.txt", "Plain words.\n")
    project.run(*TRANSLATE, "--input", "docs/notes.txt")
    project.run(*SITE)
    edit(project, "de/notes.txt", "PLAIN", "Einfache")
    project.run(*SITE)
    assert (asked(model).count("Plain words.\n"), output(project, "notes.txt")) == (1, "Einfache WORDS.\n")


def test_a_broken_piece_alone_is_repaired_and_never_stored(project, model):
    model.script(answering(lambda text: shout(text).replace("notes.md", "notizen.md").replace("(#1)", "(#9)")))
    project.run(*SITE)
    assert [text[:12] for text in asked(model, 1)] == ["Run the tool"]
    assert output(project) == TRANSLATED


def test_a_secret_that_only_the_page_reveals_is_not_sent(project, model):
    project.write(
        "docs/a.md", "# Use k8Zq4xLw9v2R\n\n```\npassword = 'k8Zq4xLw9v2R'\n```\n\nAsk ann@corp.io for more.\n"
    )
    project.run(*SITE)
    stored = b"".join(path.read_bytes() for path in [*project.entries(), project.path / "de/.modelcache-manifest"])
    for private in (b"k8Zq4xLw9v2R", b"ann@"):
        assert private not in stored + b"".join(request.raw for request in model.requests)
    assert output(project).startswith("# USE k8Zq4xLw9v2R\n")
    assert "ASK ann@CORP.IO" in output(project)


def test_one_changed_message_of_a_locale_file_is_one_question(project, model):
    messages = {"menu": {"open": "Open", "count": "# of {n} files"}, "state": {"open": "Open"}}
    command = (*TRANSLATE, "--input", project.write("en.json", json.dumps(messages, indent=2)), "--output", "de.json")
    project.run(*command)
    assert asked(model) == ["Open", "# of {n} files", "Open"]
    assert "state.open" in model.requests[0].system
    edit(project, "de.json", '"OPEN"\n', '"Offen"\n')
    edit(project, "en.json", "files", "pages")
    project.run(*command)
    assert asked(model, 1) == ["# of {n} pages"]
    translated = {"menu": {"open": "OPEN", "count": "# OF {n} PAGES"}, "state": {"open": "Offen"}}
    assert json.loads((project.path / "de.json").read_text()) == translated


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("en.yml", "en:\n  open: Open\n", "de-CH:\n  open: OPEN\n"),
        ("en.arb", '{"@@locale": "en", "open": "Open"}', '{"@@locale": "de_CH", "open": "OPEN"}'),
    ],
)
def test_a_copy_never_names_the_language_of_its_source(project, name, text, wanted):
    command = (TRANSLATE[0], "--input", project.write(name, text), "--var")
    assert "give lang as a code" in project.run(*command, "lang=German (du)", exits=2).stderr
    assert project.run(*command, "lang=Swiss German (de-CH)").stdout == wanted


def test_an_attribute_that_a_person_translated_stays(project):
    project.write("docs/a.md", '<Card title="Start here">\n\nSome words.\n\n</Card>\n')
    project.run(*SITE)
    edit(project, "de/a.md", "Start here", "Los geht's")
    edit(project, "docs/a.md", "Some", "Other")
    project.run(*SITE)
    assert output(project) == '<Card title="Los geht\'s">\n\nOTHER WORDS.\n\n</Card>\n'


def test_an_unanswered_message_is_not_named_by_its_secret(project):
    project.write("a.po", 'msgid "Log in at postgres://app:x7Kq2mPz9w@db/app"\nmsgstr ""\n')
    result = project.run(*TRANSLATE, "--input", "a.po", "--output", "de/a.po", "--offline", exits=5)
    assert "no answer yet for line" in result.stderr and "x7Kq2mPz9w" not in result.stderr


@pytest.mark.parametrize("lost", [slice(0, None), slice(100, None), slice(18, 20), slice(18, 38)], ids=str)
def test_a_manifest_that_has_lost_lines_is_refused(project, lost):
    project.run(*SITE)
    lines = output(project, ".modelcache-manifest").splitlines(keepends=True)
    del lines[lost]
    project.write("de/.modelcache-manifest", "".join(lines))
    assert "de/.modelcache-manifest is damaged" in project.run(*SITE, exits=2).stderr


def test_a_paragraph_that_was_added_to_the_source_and_the_output_is_not_doubled(project):
    project.run(*SITE)
    edit(project, "docs/a.md", "- First", "New words.\n\n- First")
    edit(project, "de/a.md", "- FIRST", "Neue Worte.\n\n- FIRST")
    by_hand = output(project)
    assert "the output has new text at line 14" in project.run(*SITE, exits=2).stderr
    assert output(project) == by_hand
    edit(project, "de/a.md", "Neue Worte.\n\n", "")
    project.run(*SITE)
    edit(project, "de/a.md", "NEW WORDS.", "Neue Worte.")
    assert ("1 correction kept" in project.run(*SITE).stderr, output(project)) == (True, by_hand)


def test_a_bad_file_fails_alone(project):
    project.write("docs/broken.json", '{"a": ')
    assert "docs/broken.json" in project.run(*SITE, exits=2).stderr
    assert output(project) == TRANSLATED


@pytest.mark.parametrize("split", ["auto", "none"])
def test_a_loop_over_languages_gives_true_reasons(project, model, split):
    def details():
        runs = (("--var", f"lang={name}", "--each", "docs/**/*", "--split", split, "--json") for name in ("de", "fr"))
        return [[line["detail"] for line in project.run(TRANSLATE[0], *flags).json_lines] for flags in runs]

    model.default = answering(str)
    details()
    edit(project, "docs/a.md", "First step", "A new step")
    project.write("docs/new.md", "A new page.\n")
    for edited, new, _ in details():
        assert edited.startswith("text changed" if split == "auto" else "input changed")
        assert new.startswith("no entry")


def test_packs_are_sized_for_the_output_cap(project, model):
    project.write("docs/a.md", "".join(f"Paragraph {n} {'has words ' * 20}\n\n" for n in range(20)))
    project.run(*SITE, "--param", "max_tokens=500")
    assert 4 < model.calls < 8
    assert all(sum(map(len, texts_of(request))) <= 1000 for request in model.requests)


@pytest.mark.parametrize("refusal", [Response({"error": {"message": "over the maximum context length"}}, 400), None])
def test_a_refused_size_is_not_tried_again(project, model, refusal):
    project.write("docs/a.md", "".join(f"Paragraph {n} {'has words ' * 30}\n\n" for n in range(600)))
    too_much = refusal or completion("{", finish_reason="length")
    model.default = lambda request: too_much if len(request.prompt) > 5000 else answering(shout)(request)
    project.run(*SITE)
    assert sum(len(request.prompt) > 5000 for request in model.requests) == 2
    assert model.calls < 55


def test_one_piece_that_is_always_cut_off_does_not_shrink_the_other_packs(project, model):
    project.write("docs/a.md", "Looping words.\n\n" + "".join(f"Paragraph {n} is here.\n\n" for n in range(497)))
    cut = completion("{", finish_reason="length")
    model.default = lambda request: cut if "Looping" in request.prompt else answering(shout)(request)
    project.run(*SITE, "--jobs", 1, exits=4)
    assert sum(len(items_of(request)) == 50 for request in model.requests) == 10


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("builtin:release-notes", "--input", "docs/a.md"), "plain text"),
        (("--prompt", "{{ input }}", "--var", "input=x"), "needs a file"),
    ],
)
def test_what_cannot_be_split_is_refused(project, flags, complaint):
    assert complaint in project.run(*flags, "--split", "markdown", exits=2).stderr


def test_the_python_api_splits_and_shares_the_commands_entries(project, model):
    project.run(*SITE)
    with Client(env=project.env, cache_dir=project.cache, offline=True) as client:
        ask = {"prompt": TRANSLATE[0], "variables": {"lang": "German"}}
        assert client.run(**ask, input=PAGE, split="markdown").response == TRANSLATED
        page, other = client.run_many(**ask, inputs={"a.md": PAGE, "b.md": "Never asked.\n"})
        assert (page.hit, page.response, other.error.exit_code) == (True, TRANSLATED, 5)
        with pytest.raises(UsageError, match="split"):
            client.run(**ask, input=PAGE, split="rows")


@pytest.mark.parametrize("version", [1, 2])
def test_an_output_folder_of_each_format(project, model, version):
    """It has a correction and an added note. The files in formats/ are never edited."""
    shutil.rmtree(project.path / "docs")
    shutil.copytree(REPOSITORY / f"tests/formats/manifest-{version}", project.path, dirs_exist_ok=True)
    before = output(project), output(project, "app.json")
    stderr = project.run(*SITE, "--offline", env=NOWHERE).stderr
    assert "7 hits (7 from the output), 0 misses; 2 corrections kept" in stderr
    newest = REPOSITORY / "tests/formats/manifest-2/de/.modelcache-manifest"
    assert output(project, newest.name) == newest.read_text()
    edit(project, "docs/a.md", "First step", "A new step")
    project.run(*SITE, "--offline", env=NOWHERE, exits=5)
    assert (output(project), output(project, "app.json")) == (before[0].replace("FIRST STEP", "A new step"), before[1])
