"""Text that a model sends back as it came is named by every run, and can be asked again alone."""

import shutil

import pytest

from modelcache import Client
from support.gate import GateProcess
from support.pages import shout
from support.translator import answering, texts_of

TRANSLATE = ("builtin:translate", "--var", "lang=French")
SITE = (*TRANSLATE, "--each", "docs/*", "--output-dir", "fr")
SKIPPED = ["Skipped: the tool reads all of your files.", "Skipped too"]
PAGE = "# The guide\n\n{}\n\n{}\n\nMore words.\n\n## Visual Studio Code\n\nThe end.\n".format(*SKIPPED)
WARNING = 'warning: text came back untranslated in docs/a.md ("Skipped: the tool reads all of your file" and 1 more);'


def lazy(text):
    return text if "Skipped" in text else careful(text)


def careful(text):
    return text if "Studio" in text else shout(text)


@pytest.fixture(autouse=True)
def site(project, model):
    model.default = answering(lazy)
    project.write("docs/a.md", PAGE)


def asked(model, since):
    return [text for request in model.requests[since:] for text in texts_of(request)]


@pytest.mark.parametrize("lost", ["fr", ".model-cache"])
def test_every_run_warns_until_those_pieces_alone_are_asked_again(project, model, lost):
    assert WARNING in project.run(*SITE).stderr
    shutil.rmtree(project.path / lost)
    assert WARNING in project.run(*SITE, "--quiet", "--offline").stderr
    model.default = answering(careful)
    assert "warning" not in project.run(*SITE, "--refresh-untranslated").stderr
    assert "warning" not in project.run(*SITE, "--refresh-untranslated").stderr
    assert asked(model, 1) == SKIPPED
    assert (project.path / "fr/a.md").read_text() == shout(PAGE).replace("VISUAL STUDIO CODE", "Visual Studio Code")


def test_a_gate_does_not_give_the_same_pack_back(project, model):
    project.write("docs/a.md", "\n\n".join(SKIPPED))
    with GateProcess(project) as gate:
        assert WARNING in project.run(*SITE, env={"GATE_URL": gate.url}).stderr
        model.default = answering(careful)
        assert "warning" not in project.run(*SITE, "--refresh-untranslated", env={"GATE_URL": gate.url}).stderr
    assert asked(model, 1) == SKIPPED


def test_a_correction_ends_the_warning_and_is_not_asked_again(project, model):
    project.run(*SITE)
    project.write("fr/a.md", (project.path / "fr/a.md").read_text().replace(SKIPPED[0], "L'outil lit vos fichiers."))
    assert "warning" not in project.run(*SITE, "--refresh-untranslated").stderr
    assert model.calls == 1


def test_a_whole_file_and_the_short_messages_of_a_locale_file(project, model):
    model.default = answering(str)
    project.write("docs/a.md", "API\n")
    project.write("docs/b.po", 'msgid "Open"\nmsgstr ""\n\nmsgid "Save"\nmsgstr ""\n')
    project.write("docs/c.txt", "Plain words.\n")
    for _ in range(2):
        warnings = "".join(line for line in project.run(*SITE).stderr.splitlines() if "untranslated" in line)
        assert 'in docs/b.po ("Open" and 1 more);' in warnings and 'in docs/c.txt ("Plain words.");' in warnings


def test_the_python_api_and_a_prompt_that_may_change_nothing(project, model):
    warnings = []
    proofread = project.path / project.write("proofread.json", {"prompt": "{{ input }}", "same_structure": True})
    options = {"env": project.env, "cache_dir": project.cache, "warn": warnings.append}
    ask = {"prompt": TRANSLATE[0], "input": SKIPPED[0], "variables": {"lang": "French"}}
    with Client(**options) as client:
        client.run(proofread, input=SKIPPED[0])
        assert not warnings
        assert [client.run(**ask).hit, client.run(**ask).hit, len(warnings)] == [False, True, 2]
    model.default = answering(shout)
    with Client(**options, refresh_untranslated=True) as client:
        assert (client.run(**ask).response, len(warnings)) == (shout(SKIPPED[0]), 2)
