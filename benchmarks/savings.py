"""Draws docs/savings.svg from savings.json, which replay.py and docs.py fill when they are given --save.

python benchmarks/savings.py
"""

import json
from html import escape
from pathlib import Path

RESULTS = Path(__file__).with_suffix(".json")
PICTURE = Path(__file__).resolve().parents[1] / "docs/savings.svg"
TITLES = {
    "docs": "Translating docs: by paragraph, against a cache of whole files",
    "reviews": "Reviewing pull requests: by file and packed, against an exact-match cache",
}
WIDTH, LEFT, BAR, LINE = 720, 170, 400, 24


def save(kind, name, before, after):
    """Each side has its `text`, in bytes, and its `calls`."""
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    results.setdefault(kind, {})[name] = {unit: [before[unit], after[unit]] for unit in ("text", "calls")}
    RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")


def text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}"{style}>{escape(words)}</text>'


def bar(y, share, colour):
    return f'<rect x="{LEFT}" y="{y - 13}" width="{BAR * share:.0f}" height="16" fill="{colour}"/>'


def picture(results):
    shapes, y = [text(16, 28, "The share of the text that is still paid for, on real histories", ' font-size="17"')], 36
    for kind, title in TITLES.items():
        shapes.append(text(16, y := y + LINE + 8, title, ' font-weight="bold"'))
        shares = sorted((each["text"][1] / each["text"][0], name) for name, each in results[kind].items())
        for share, name in shares:
            y += LINE
            shapes += [text(LEFT - 10, y, name, ' text-anchor="end"'), bar(y, 1, "#dde1e6"), bar(y, share, "#1a7f64")]
            shapes.append(text(LEFT + BAR + 10, y, f"{share:.0%}, or {1 / share:.1f}x less"))
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    PICTURE.write_text(picture(json.loads(RESULTS.read_bytes())))
