"""The manual is true: its transcripts run, its commands parse, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import subprocess
import sys
import tomllib

import click
import pytest

from modelcache.cli.main import modelcache
from support.docs import as_pattern
from support.project import REPOSITORY
from support.translator import items_of

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return re.findall(rf"(?ms)^```(?:{'|'.join(languages)})\n(.*?)^```$", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "transcript",
    [
        pytest.param(block, id=f"{page.name}-{n}")
        for page in PAGES
        if page.name != "tutorial.md"  # Its steps build on each other, and tests/real/test_tutorial.py follows them.
        for n, block in enumerate(blocks(page, "console"))
    ],
)
def test_a_transcript_prints_what_the_manual_shows(project, model, transcript):
    numbered = model.default
    model.default = lambda request: items_of(request) or numbered(request)
    project.write("changes.txt", "- Add CSV export\n")
    project.write("docs/index.md", "Welcome.\n")
    project.write("docs/guide/install.md", "Install it.\n")
    for step in re.split(r"(?m)^\$ ", transcript.replace("\\\n", ""))[1:]:
        command, *shown = step.splitlines()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, shell=True, cwd=project.path, env=project.env, text=True, **streams)
        assert done.returncode == 0, done.stdout
        for line in filter(None, shown):
            assert re.search(rf"(?m)^\s*{as_pattern(line)}$", done.stdout), f"{line!r} is not in:\n{done.stdout}"


def test_every_command_in_the_manual_has_real_flags():
    texts = [block.replace("\\\n", "") for page in PAGES for block in blocks(page, "sh", "yaml", "console", "text")]
    lines = [line for text in texts for line in re.findall(r"(?m)^[\s$-]*modelcache ([a-z]+(?: [^|>;&#\n]*)?)", text)]
    assert len(lines) > 20
    for line in lines:
        name, *words = shlex.split(line, posix=False)
        command = modelcache.get_command(click.Context(modelcache), name)
        assert command, line
        ours = words[: words.index("--")] if "--" in words else words
        flags = {word.partition("=")[0] for word in ours if word.startswith("--")}
        assert flags <= {flag for parameter in command.params for flag in parameter.opts}, line


def test_json_and_toml_examples_parse():
    for language, parse in (("json", json.loads), ("toml", tomllib.loads)):
        examples = [block for page in PAGES for block in blocks(page, language)]
        assert examples
        assert all(parse(example) for example in examples)


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text(encoding="utf-8")] == []


def test_the_command_reference_is_current():
    generated = subprocess.check_output([sys.executable, REPOSITORY / "scripts/command_reference.py"], text=True)
    assert (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8") == generated, "see its first lines"


def test_the_picture_shows_the_saved_results():
    savings = runpy.run_path(str(REPOSITORY / "benchmarks/savings.py"))
    assert savings["PICTURE"].read_text() == savings["picture"](json.loads(savings["RESULTS"].read_bytes()))
