"""Python before 3.11.5, as in Debian 12, matches `(?:...)*+` wrongly. There, passwords would go unmasked."""

import ast
import re

from support.project import REPOSITORY

# A group, or an f-string's field that may hold one, with a possessive repeat. `(?>(?:...)*)` means the same, and works.
POSSESSIVE_GROUP = re.compile(r"(?:(?<!\\)\)|\{[A-Za-z_]+\})(?:[*+?]|\{+[\d,]+\}+)\+(?!,/)")


def test_no_regex_repeats_a_group_possessively():
    assert all(map(POSSESSIVE_GROUP.search, ["(?:ab)*+", "(a|b){{1,9}}+", "{GROUP}++"]))
    found = [
        f"{path.name}:{node.lineno}"
        for path in (REPOSITORY / "src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant | ast.JoinedStr) and POSSESSIVE_GROUP.search(ast.unparse(node))
    ]
    assert found == []
