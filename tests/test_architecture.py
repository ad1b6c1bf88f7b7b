"""What docs/architecture.md promises about the code, beyond the layers that import-linter holds."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys

import pytest

from support.project import REPOSITORY

SOURCE = REPOSITORY / "src/modelcache"
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in SOURCE.rglob("*.py")
}

ECHO_PROTOCOL = """
from modelcache.base.reply import Reply

HEADERS, NOT_THE_QUESTION, TURNS = {}, frozenset(), "messages"
url = lambda route: f"{route.base_url}/chat/completions"
key_header = lambda route, key: {}
turn = lambda role, text: {"role": role, "content": text}
build_body = lambda route, system, parameters, contract, mode: {"model": route.model, "messages": [], "echo": True}
asks_for_structure = lambda body: False
read_text = lambda sent, body: "echo: " + body["choices"][0]["message"]["content"]
with_usage = lambda value, body: Reply(value)
"""


def imported_by(tree):
    """Imports inside functions count too: putting one there hides a circle, and does not end it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: set(imported_by(tree)) & MODULES.keys() for name, tree in MODULES.items()}
    assert graph["modelcache.run.client"] >= {"modelcache.cache.opening", "modelcache.inputs.diff"}
    graphlib.TopologicalSorter(graph).prepare()


def test_no_message_outside_the_command_names_a_flag():
    flags = set(re.findall(r"--[a-z][a-z-]+", (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8")))
    assert {"--max-calls", "--comment"} <= flags
    flags.remove("--format")  # git and aws have it too.
    found = []
    for name, tree in MODULES.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree) if not name.startswith("modelcache.cli") else ():
            is_sentence = isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value.strip()
            if is_sentence and node not in docstrings and flags & set(re.findall(r"--[a-z][a-z-]+", node.value)):
                found.append(f"{name}:{node.lineno}")
    assert found == []


def test_a_new_protocol_is_one_module_and_one_line(project, model, tmp_path):
    copy = shutil.copytree(SOURCE, tmp_path / "copy/modelcache", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "protocols/echo.py").write_text(ECHO_PROTOCOL)
    table = copy / "protocols/route.py"
    table.write_text(table.read_text().replace("PROVIDERS = {", 'PROVIDERS = {"echo": Provider("echo", ""),', 1))
    env = {**project.env, "PYTHONPATH": str(copy.parent), "ECHO_BASE_URL": project.env["OPENAI_BASE_URL"]}
    command = [sys.executable, "-m", "modelcache", "run", "--prompt", "Hello", "--model", "echo/any"]
    first, second = (subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True) for _ in "12")
    assert first.stdout.startswith("echo: "), first.stderr
    assert (second.stdout, "hit" in second.stderr) == (first.stdout, True)
    assert [request.body["echo"] for request in model.requests] == [True]


@pytest.mark.parametrize("page", ["architecture.md", "development.md"])
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+/[\w/]*(?:\.py)?)`", (REPOSITORY / "docs" / page).read_text(encoding="utf-8"))
    homes = [REPOSITORY, SOURCE, *SOURCE.iterdir(), REPOSITORY / "tests"]
    assert named
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []
