"""The examples in the docs, so that tests can run them."""

import re

from support.project import REPOSITORY


def examples(page, language, heading=None):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)


def as_pattern(line):
    """`...` stands for any text, and any run of spaces for any other."""
    return ".*".join(r"\s+".join(map(re.escape, re.split(r"\s+", piece))) for piece in line.strip().split("..."))
