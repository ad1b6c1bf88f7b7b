"""The examples in the docs, so that tests can run them."""

import re

from support.project import REPOSITORY


def examples(page, language, heading=None):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)
