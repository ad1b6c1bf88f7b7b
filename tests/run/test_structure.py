"""`same_structure`: a translation that is not a faithful copy is repaired or rejected, and never stored."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcache.base.errors import ContractError
from modelcache.cache.entry import decode_entry
from modelcache.run.structure.chatter import unfenced
from modelcache.run.structure.comparison import check_structure
from support.gate import GateProcess

PAGE = """---
title: Install
tags: [setup]
---
# Install the tool {#install}

Run the installer, wait until it has finished, and then open a new terminal so that your shell finds the command.
If it does not, read [the guide](guide.md#path) or write to ops@corp.io.

1. Set `password: "Xk29fjq8Lm3z"` in the file.
2. Press <kbd>Enter</kbd> to greet {name} %s times.

```sh
make install  # as root
```

| Flag | Meaning |
|---|---|
| `-v` | Say more |

!!! note

    It needs https://tool.example/download.
"""
WORDS = {
    "title: Install": "title: Installation",
    "Install the tool": "Das Werkzeug installieren",
    "Run the installer, wait until it has finished,": "Starte das Programm, warte bis es fertig ist,",
    "and then open a new terminal": "und öffne dann ein neues Terminal,",
    "so that your shell finds the command.": "damit die Shell es findet.",
    "If it does not, read [the guide]": "Sonst lies [die Anleitung]",
    "Say more": "Sagt mehr",
    "It needs": "Es braucht",
}
TRANSLATE = (
    "builtin:translate",
    "--var",
    "lang=German",
    "--each",
    "docs/*.md",
    "--output-dir",
    "de",
    "--split",
    "none",
)


def german(text):
    for english, translated in WORDS.items():
        text = text.replace(english, translated)
    return text


def translate(request):
    return german(request.prompt)


def swap(old, new):
    def spoil(text):
        assert old in text
        return text.replace(old, new)

    return spoil


BAD_REPLIES = {
    "a preamble": (lambda text: f"Sure, here is the German version:\n\n{text}", "remark"),
    "a postscript": (lambda text: f"{text}\nIch habe die Fachbegriffe belassen.\n", "paragraph: 4, not 3"),
    "only the start": (lambda text: text.partition("\n1. ")[0], "code block: 0, not 1"),
    "a shortened paragraph": (lambda text: text.replace(text[text.index("Starte") : text.index("[die")], ""), "short"),
    "a rambling paragraph": (swap("Sagt mehr", "Sagt mehr und mehr " * 20), "too long"),
    "an invented table": (lambda _: "| Schritt | Text |\n|---|---|\n| 1 | Installieren |\n", "heading: 0, not 1"),
    "a refusal": (lambda _: "I'm sorry, but I can't help with that request.", "refusal"),
    "a translated placeholder": (swap("[secret:password#1]", "[Geheimnis:Passwort#1]"), "placeholder"),
    "a spaced placeholder": (swap("[secret:password#1]", "[secret : password#1]"), "placeholder"),
    "a lost address": (swap("masked-email-1@corp.io", "uns"), "placeholder"),
    "another heading level": (swap("# Das", "## Das"), "level 2"),
    "a translated heading ID": (swap("{#install}", "{#installieren}"), "#install"),
    "a translated field name": (swap("tags:", "schlagworte:"), "fields title, tags"),
    "broken front matter": (swap("title: Installation", "title: Anleitung: Installation"), "YAML"),
    "bullets for numbers": (lambda text: text.replace("1. ", "- ").replace("2. ", "- "), "with bullets"),
    "changed code": (swap("as root", "als root"), "changed the code"),
    "changed inline code": (swap("`-v`", "`-w`"), '"-v"'),
    "a changed link": (swap("guide.md", "anleitung.md"), "guide.md#path"),
    "a changed bare URL": (swap("/download", "/herunterladen"), "/download"),
    "a lost tag": (swap("<kbd>Enter</kbd>", "Enter"), "<kbd>"),
    "a translated argument": (swap("{name}", "{Name}"), "{name"),
    "a lost argument": (swap("%s", "oft"), "%s"),
    "a split cell": (swap("Sagt mehr", "Sagt | mehr"), "3 cells"),
}


@pytest.mark.parametrize("kind", BAD_REPLIES)
def test_a_bad_translation_is_repaired(project, model, kind):
    spoil, complaint = BAD_REPLIES[kind]
    model.script(lambda request: spoil(translate(request)), translate)
    project.write("docs/a.md", PAGE)
    project.run(*TRANSLATE)
    assert (project.path / "de/a.md").read_text(encoding="utf-8") == german(PAGE)
    assert complaint in model.requests[1].body["messages"][-1]["content"]
    assert "Xk29fjq8Lm3z" not in model.requests[1].raw.decode()


def test_one_that_stays_bad_is_neither_written_nor_stored(project, model):
    model.default = "# Installation\n\nSchritt eins.\n"
    project.write("docs/a.md", PAGE)
    project.run(*TRANSLATE, exits=4)
    assert (model.calls, project.entries(), (project.path / "de").exists()) == (2, [], False)


@pytest.mark.parametrize(("fence", "language"), [("```", "markdown"), ("````", ""), ("~~~", "md")])
def test_a_fence_around_it_is_removed_without_another_call(project, model, fence, language):
    model.default = lambda request: f"<thought>German.</thought>{fence}{language}\n{translate(request)}{fence}"
    project.write("docs/a.md", PAGE)
    for _ in range(2):
        project.run(*TRANSLATE)
        assert (project.path / "de/a.md").read_text(encoding="utf-8") == german(PAGE)
    assert model.calls == 1


def test_each_item_of_a_pack_is_checked(project, model):
    project.write("docs/a.md", "# One\n")
    project.write("docs/b.md", "# Two\n")
    model.script({"item1": "```md\n# Eins\n```", "item2": "Zwei"}, "# Zwei\n")
    project.run(*TRANSLATE, "--pack")
    assert [(project.path / "de" / name).read_text() for name in ("a.md", "b.md")] == ["# Eins\n", "# Zwei\n"]


def test_a_bad_translation_that_an_earlier_release_stored_is_asked_again(project, model):
    model.default = translate
    project.write("docs/a.md", PAGE)
    project.run(*TRANSLATE)
    (path,) = project.entries()
    entry = decode_entry(path.read_bytes(), path.stem)
    path.write_bytes(entry._replace(reply=entry.reply._replace(value="Schritt eins.", copy_of="")).encode())
    assert "does not meet the contract" in project.run(*TRANSLATE).stderr
    assert (project.path / "de/a.md").read_text(encoding="utf-8") == german(PAGE)
    project.run(*TRANSLATE)
    assert model.calls == 2


def test_a_bad_translation_is_not_delivered_through_the_gate(project, model):
    model.script("Schritt eins.", translate)
    project.write("docs/a.md", PAGE)
    with GateProcess(project) as gate:
        for _ in range(2):
            project.run(*TRANSLATE, env={"GATE_URL": gate.url})
            assert (project.path / "de/a.md").read_text(encoding="utf-8") == german(PAGE)
    assert model.calls == 2


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        ("Run the installer.", "Here is the translation: Starte das Programm."),
        ("Run the installer.", "Die Übersetzung lautet:\nStarte das Programm."),
        ("Run the installer.", "Starte das Programm.\nLet me know if you need more."),
        ("Run the installer.", "Das kann ich leider nicht übersetzen."),
        ("Run the installer.", "Please provide the text that you want translated."),
        ("Type this:\n\n    make install\n", "Tippe dies:\n\n    mache installieren\n"),
        ('{"hello": "Hello", "bye": "Bye"}', '{"hallo": "Hallo", "bye": "Tschüss"}'),
        ('{"hello": "Hello"}', '{"hello": "Sag "Hallo""}'),
    ],
)
def test_faults_that_leave_the_blocks_alone(source, reply):
    with pytest.raises(ContractError):
        check_structure(reply, source)


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        ("Save", "Änderungen speichern"),
        ("Install the package, and then restart the development server.", "安装该包后重启开发服务器。"),
        ("安装该包后重启开发服务器。", "Installieren Sie das Paket, und starten Sie dann den Entwicklungsserver neu."),
        ("One line that is\nwrapped, as follows:\n\n- a\n- b\n", "Eine Zeile, wie folgt:\n\n* a\n\n* b\n"),
        ("Title\n=====\n\nSee `a` and `b`.", "# Titel\n\nSiehe `b`, `a`."),
        ("I cannot help with that.", "Ich kann dabei nicht helfen."),
        ("%s has %d files, 100% sure", "%2$d Dateien hat %1$s, zu 100% sicher"),
        ("{n, plural, one {item} other {items}}", "{n, plural, one {plik} few {pliki} other {wiele}}"),
        ("Dear all,\n\n    it is done.\n", "Hallo,\n\n    es ist fertig.\n"),
        ('<ul>\n\n    <li class="a">One</li>\n\n</ul>', '<ul>\n\n    <li class="a">Eins</li>\n\n</ul>'),
        ('{\n  "hello": "Hello {name}"\n}', '{\n  "hello": "Hallo {name}"\n}'),
        ("en:\n  hello: Hello %{name}\n", "en:\n  hello: Hallo %{name}\n"),
        ('{{< note title="Careful" >}}', '{{< note title="Vorsicht" >}}'),
        ("---\ntitle: Guide\n---\n", '---\ntitle: "Guide : début"\n---\n'),
    ],
)
def test_a_faithful_copy_passes(source, reply):
    check_structure(reply, source)


PIECES = [
    "# ",
    "- ",
    "1. ",
    "> ",
    "```",
    "\n",
    "\n\n",
    "    ",
    "|",
    "|-|",
    "---\n",
    "[^a]: ",
    "<b>",
    "[ ] ",
    "`",
    "word",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_a_copy_of_itself(text):
    check_structure(text + "\n\n", text + "\n")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"prompt": "{{ input }}", "schema": {"type": "object"}}, "plain-text"), ({"prompt": "Hello"}, "{{ input }}")],
)
def test_a_prompt_that_cannot_have_it(project, fields, cause):
    assert cause in project.run(project.write("p.json", {**fields, "same_structure": True}), exits=2).stderr


SERVER = "The server reads its settings at start. Change them in the file, then restart it.\n"
SERVER_DE = "Der Server liest seine Einstellungen beim Start. Ändere sie in der Datei und starte ihn neu.\n"
# Each is a page in which «this|that» is the source's text and then the reply's.
FAITHFUL = [
    "«See|Siehe» `«the guide|die Anleitung» <https://x.org/g>`_, :ref:`«settings|Optionen» <settings>`, :func:`run`.",
    "«Read|Lies» `«user guide|das Handbuch»`_.\n\n.. _`«user guide|das Handbuch»`: https://x.org/g\n",
    "«Usage|Verwendung»\n«~~~~~|~~~~~~~~~~»\n\n«Start it.|Starte es.»\n\nAPI\n~~~~\n«Call it.|Rufe es auf.»\n",
    "-   «Run|Starte»::\n\n        make\n\n    «Then wait.|Dann warte.»\n",
    ".. note::\n\n   ``__init__.py`` «and|und» ``__main__.py`` «run|laufen».\n",
    "# A\n\n```{note}\n«Back up first.|Sichere zuerst.» {ref}`«Why|Warum» <why>`\n```\n",
    "«Type|Tippe» `make all' «and then|und dann» `make install', «or|oder» `make`.",
    "«Replace <your name>|Ersetze <dein Name>».",
    "timeout\n\n    «seconds to wait before giving up|Sekunden bis zum Abbruch»\n",
    "«Options|Optionen»:\n\n    «seconds to wait|Sekunden Wartezeit»\n",
    "«It is planned for\nMay 3.|Geplant ist der\n1. Mai.»",
    "«May 3 is the day.|3. Mai ist der Tag.»",
    "«3. Mai ist der Tag.|May 3 is the day.»",
    "[«Start|Anfang»](#«first-steps|erste-schritte»)\n\n## «First steps|Erste Schritte»\n",
    ":::tip «Good to know|Gut zu wissen»\n«It is fast.|Es ist schnell.»\n:::\n",
    "«Hier ist die neue Version des Programms.|Here is the new version of the program.»",
    "«Es läuft.|It runs.»\n\n«Sagt Bescheid, falls etwas fehlt.|Let me know if anything is missing.»",
    "«I forgot it and login fails. Who can help?|Lo olvidé y no puedo iniciar sesión. ¿Quién puede ayudarme?»",
    "«Requests cannot be cancelled. Support will help.|リクエストはキャンセルできません。サポートがお手伝いします。»",
    "«Sorry, this page is not available.|申し訳ありません、このページは利用できません。»",
    "```js\nimport a from 'a'\n```\n\n«Then|Dann»:\n\n```sh\nls\n```\n",
    "«Usage|用法»\n«~~~~~|~~»\n",
    SERVER,
]
UNFAITHFUL = [
    ("See :ref:`the guide <«install|installieren»>`.", '"install"'),
    ("See `the guide <«guide|anleitung».html>`_.", "guide.html"),
    ('Run this::\n\n    rm -rf "«build|Bau»"\n', "changed the code"),
    (".. code-block:: sh\n   :caption: Build\n\n   make «all|alles»\n", "changed the code"),
    ("# A\n\n```{r}\nplot(«cars|Autos»)\n```\n", "changed the code"),
    ("# A\n\n```{note}\nRun `«make|mache»`.\n```\n", '"make"'),
    ('Run:\n\n    git commit -m "the first"\n    git «push|schieben»\n', "git push"),
    ("<pre><code>git «push|schieben»</code></pre>\n", "git push"),
    ("«import|importiere» Tabs from '@theme/Tabs';\n", "import Tabs"),
    (":::«warning|Warnung»\nIt is slow.\n:::\n", ":::warning"),
    (".. «note|Hinweis»::\n\n   It is slow.\n", ".. note::"),
    ("---\ndraft: «true|wahr»\n---\n", "draft: true"),
    ("[Stable](/«stable|beta»)\n\n[Beta](/«beta|stable»)\n", 'must link to "/stable"'),
    (f"«|Gerne! Hier ist die deutsche Übersetzung.\n»«{SERVER}|{SERVER_DE}»", "remark"),
    (f"«|Voici la traduction : »{SERVER}", "remark"),
    (f"«{SERVER}|{SERVER_DE}Ich hoffe, das hilft!»", "remark"),
    (f"«{SERVER}|{SERVER_DE}(Note: terms were left in English.)»", "remark"),
    (f"{SERVER}«Then wait.|[... Rest unverändert ...]»", "Rest unverändert"),
    (f'«|"""\n»{SERVER}«|"""»', "quotes around it"),
    (f"«{SERVER}|I'm sorry, but I can't continue with that.»", "refusal"),
    (f"«{SERVER}|Sorry, this goes against my guidelines, so no translation will be given.»", "refusal"),
]


def reply_and_source(page):
    return [re.sub(r"«([^|]*)\|([^»]*)»", side, page) for side in (r"\2", r"\1")]


@pytest.mark.parametrize("page", FAITHFUL)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_kind_of_text_can_be_translated(page, newline):
    reply, source = reply_and_source(page)
    check_structure(reply + "\n", source.replace("\n", newline))


@pytest.mark.parametrize(("page", "complaint"), UNFAITHFUL)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_words_may_change_in_each_kind_of_text(page, complaint, newline):
    reply, source = reply_and_source(page)
    with pytest.raises(ContractError, match=re.escape(complaint)):
        check_structure(reply, source.replace("\n", newline))


def test_triple_quotes_around_a_copy_are_removed_unless_the_source_has_them():
    quoted = f'"""\n{SERVER_DE}"""'
    assert (unfenced(quoted, SERVER), unfenced(quoted, f'"""\n{SERVER}"""')) == (SERVER_DE, quoted)


def test_a_tag_may_stand_for_stars():
    check_structure("Ein <em>Standard</em>import.", "A _default_ import.")
    for reply, source in [("Ein <em>Standard</em>import.", "A default import."), ("Ein</em> Import.", "An *import*.")]:
        with pytest.raises(ContractError, match="adds the tag"):
            check_structure(reply, source)
