"""No run loses what a person wrote in its output, through the command."""

import json

import pytest

from support.pages import shout
from support.translator import answering

TRANSLATE = ("builtin:translate", "--var", "lang=German")
SITE = (*TRANSLATE, "--each", "docs/**/*", "--output-dir", "de")
ONE_PAGE = (*TRANSLATE, "--input", "docs/sub/a.md", "--output", "de/sub/a.md")
SOURCE = "# The title\n\nFirst you install the tool.\n\nThen run it.\n"
BY_HAND = "# Der Titel\n\nZuerst installieren Sie es.\n\nDann los.\n"


@pytest.fixture
def page(project, model):
    model.default = answering(shout)
    project.write("docs/sub/a.md", SOURCE)
    return project.path / "de/sub/a.md"


def copies(project):
    files = (path for path in project.path.glob("de/**/.modelcache-replaced-*/**/*") if path.is_file())
    return sorted(path.read_bytes() for path in files)


def commit(project):
    for command in (("init",), ("add", "de"), ("commit", "-m", "Translate")):
        project.git(*command)


@pytest.mark.parametrize(("command", "encoding"), [(SITE, "utf-8"), (ONE_PAGE, "utf-16")])
def test_a_file_that_no_manifest_knows_is_kept_and_replaced_by_a_complete_page(project, page, command, encoding):
    project.write("de/sub/a.md", old := BY_HAND.encode(encoding))
    assert "de/sub/a.md was left as it was" in project.run(*command, "--offline", exits=5).stderr
    assert (page.read_bytes(), copies(project)) == (old, [])
    assert "which no manifest knew; the old text is in de/" in project.run(*command, "--quiet").stderr
    assert "warning" not in project.run(*command).stderr
    assert (page.read_text(), copies(project)) == (shout(SOURCE), [old])


@pytest.mark.parametrize("old", [SOURCE, shout(SOURCE)])
def test_no_copy_is_kept_of_the_source_or_of_the_same_translation(project, page, old):
    project.write("de/sub/a.md", old)
    assert "warning" not in project.run(*SITE).stderr
    assert (page.read_text(), copies(project)) == (shout(SOURCE), [])


@pytest.mark.parametrize("case", ["unchanged", "edited", "without git"])
def test_only_a_file_that_git_holds_unchanged_needs_no_copy(project, page, case):
    project.write("de/sub/a.md", BY_HAND)
    commit(project)
    project.git("update-index", "--assume-unchanged", "de/sub/a.md")
    page.write_text(old := BY_HAND + "Mehr.\n" * (case == "edited"))
    stderr = project.run(*SITE, env={"PATH": "nowhere"} if case == "without git" else {}).stderr
    wanted = (True, []) if case == "unchanged" else (False, [old.encode()])
    assert ("the old text is in git" in stderr, copies(project)) == wanted


def test_translations_that_are_put_back_stay_until_their_source_changes(project, page):
    project.write("docs/b.json", {"save": "Save it", "open": "Open it", "new": "Make one"})
    project.write("de/b.json", {"open": "Öffnen", "save": "Sichern"})
    project.write("de/sub/a.md", BY_HAND)
    commit(project)
    project.run(*SITE)
    project.git("restore", "de")
    project.write("docs/sub/a.md", SOURCE.replace("Then run", "Now start"))
    assert "at line 5, so they were replaced; the old text is in git" in project.run(*SITE).stderr
    assert page.read_text() == BY_HAND.replace("Dann los.", "NOW START IT.")
    messages = json.loads((project.path / "de/b.json").read_text())
    assert messages == {"save": "Sichern", "open": "Öffnen", "new": "MAKE ONE"}


def test_each_correction_that_goes_with_its_source_is_kept(project, page):
    project.run(*SITE)
    for words in ("Eins.\n", "Zwei.\n"):
        page.write_text(shout(SOURCE).replace("THEN RUN IT.\n", words))
        project.write("docs/sub/a.md", SOURCE.replace("Then", f"Step {words[0]}:"))
        project.run(*SITE)
    assert [copy[-6:] for copy in copies(project)] == [b"Eins.\n", b"Zwei.\n"]


def test_a_correction_that_is_made_during_a_run_stays(project, model, page):
    def correct_and_answer(request):
        page.write_text(page.read_text().replace("THE TITLE", "Der Titel"))
        return answering(shout)(request)

    project.run(*SITE)
    project.write("docs/sub/a.md", SOURCE.replace("Then run", "Now start"))
    model.script(correct_and_answer)
    assert "de/sub/a.md was edited during the run" in project.run(*SITE, exits=2).stderr
    project.run(*SITE, "--offline")
    assert page.read_text() == "# Der Titel\n\nFIRST YOU INSTALL THE TOOL.\n\nNOW START IT.\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (SITE, (*SITE, "--split", "none")),
        (SITE, (*ONE_PAGE, "--split", "none")),
        (ONE_PAGE, (*SITE, "--split", "none")),
        (SITE, (*TRANSLATE, "--split", "markdown", "--input", "-", "--output", "de/sub/a.md", "--refresh")),
    ],
)
def test_a_run_that_keeps_no_manifest_neither_loses_corrections_nor_makes_any(project, model, page, first, second):
    project.run(*first)
    page.write_text(BY_HAND)
    assert "de/sub/a.md has corrections" in project.run(*second, stdin=SOURCE, exits=2).stderr
    page.write_text(shout(SOURCE))
    model.default = answering(str.lower)
    project.run(*second, stdin=SOURCE)
    assert page.read_text() == SOURCE.lower()
    model.default = answering(shout)
    assert "correction kept" not in project.run(*first, "--refresh").stderr
    assert page.read_text() == shout(SOURCE)


def test_an_output_that_does_not_parse_is_named(project, page):
    project.write("docs/b.json", {"save": "Save it"})
    project.run(*SITE)
    project.write("de/b.json", '{"save": "Sichern",}')
    assert "the copy de/b.json of docs/b.json" in project.run(*SITE, exits=2).stderr
