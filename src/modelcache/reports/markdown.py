"""Other people's text in Markdown. It always goes in code, where nothing is a link, an image or a mention."""

import re
import textwrap

# Renderers stop matching runs of backticks at some length: 80, for GitLab's and GitHub's.
_MAX_BACKTICKS = 16
_MAX_MESSAGE = 2_000
_BLOCK_WIDTH = 100
# Controls, further line ends, what reorders text, and what UTF-8 cannot hold.
_UNSEEN = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def visible(text: str) -> str:
    return re.sub(_UNSEEN, lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def cut(text: str, limit: int = _MAX_MESSAGE) -> str:
    return text if len(text) <= limit else f"{text[:limit]} [{len(text) - limit:,} more characters]"


def quoted(message: str) -> str:
    """What follows the colon that introduces a message: a code span, or a block if it has several lines."""
    lines = visible(cut(message)).rstrip().lstrip("\n").split("\n")
    if len(lines) == 1:
        return f" {code(lines[0])}"
    return "\n\n" + block("\n".join(map(_wrapped, lines)))


def code(text: str) -> str:
    """A code span on one line. It must follow other text, or its backticks could open a block."""
    text, ticks = _delimited(" ".join(visible(text).split()) or "(empty)", 1)
    return f"{ticks}{text}{ticks}" if len(ticks) == 1 else f"{ticks} {text} {ticks}"


def block(text: str) -> str:
    """A fenced block. Its indent is not shown, and keeps a line such as /close from being read as a quick action."""
    text, fence = _delimited(visible(text).strip("\n"), 3)
    return "\n".join(f"  {line}" for line in (f"{fence}text", *text.split("\n"), fence))


def _wrapped(line: str) -> str:
    """A renderer wraps no line of a block."""
    if len(line) <= _BLOCK_WIDTH:
        return line
    indent = " " * min(len(line) - len(line.lstrip(" ")), _BLOCK_WIDTH // 2)
    return textwrap.fill(line, _BLOCK_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _delimited(text: str, shortest: int) -> tuple[str, str]:
    text = re.sub(rf"`{{{_MAX_BACKTICKS}}}(?=`)", r"\g<0> ", text)
    longest = max(map(len, re.findall("`+", text)), default=0)
    return text, "`" * max(shortest, longest + 1)
