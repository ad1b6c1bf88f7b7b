"""What in a line of Markdown is not words: code, tags, expressions and link labels."""

import re
from collections.abc import Container

# A regex cannot count, so braces nest to a fixed depth. That also keeps an unclosed one from being read twice.
BRACES = r"\{(?>(?:[^{}]++|" * 7 + r"\{[^{}]*+\}" + r")*)\}" * 7
TAG = rf"""</?(?:[A-Za-z][\w.:-]*+(?=[\s/>])(?>(?:[^<>"'{{}}]++|"[^"]*+"|'[^']*+'|{BRACES}){{0,200}}))?>"""
COMMENT = r"<!--(?>(?:[^<-]++|<(?!!--)|-(?!->))*)-->"
CODE_SPAN = r"(?P<ticks>`++)(?>(?:[^`]++|(?!(?P=ticks)(?!`))`++)*)(?P=ticks)"
# Elements whose content is no prose.
VERBATIM = r"script|style|pre|textarea|svg|math|\w*(?:Code|Terminal|Console)Block\w*"
BLOCK_NAMES = (
    "address|article|aside|blockquote|body|caption|center|col|colgroup|dd|details|dialog|div|dl|dt|fieldset|figcaption"
    "|figure|footer|form|h[1-6]|head|header|hr|html|iframe|legend|li|link|main|menu|meta|nav|ol|optgroup|option|p"
    "|section|summary|table|tbody|td|template|tfoot|th|thead|title|tr|ul"
)
BLOCK_TAG = re.compile(rf"</?(?:{BLOCK_NAMES}|{BLOCK_NAMES.upper()})[\s/>]")
_TARGET = r"\]\((?:<[^<>\n]*+>)?(?>(?:[^()\s\\]++|\\.|\([^()\s]*+\))*)"
_URL = r"<[A-Za-z][\w+.-]*+[:@][^\s<>]*+>|https?://[!#-;=?-_a-z~]++"
_LABEL = r"[^\[\]]{1,999}+"

TOKEN = re.compile(
    rf"(?=[\\`<{{}}\]h])(?:\\[^\w\s]|{CODE_SPAN}|<code>[^<]*+</code>|(?P<url>{_URL}|{_TARGET})"
    rf"|(?P<markup>{TAG}|{COMMENT}|{BRACES})|(?P<stray>`++|[<{{}}]))"
)
_REFERENCE = re.compile(rf"\\.|{CODE_SPAN}|\[(?P<text>{_LABEL})\](?!\()(?:\[(?P<label>[^\[\]]*+)\])?|\]\[({_LABEL})\]")
_NOT_WORDS = re.compile(rf"\]\[{_LABEL}\]|\[\^{_LABEL}\]|&#?\w++;|:\w++:")
_LETTER = re.compile(r"[^\W\d_]")
_IDENTIFIER = re.compile(r"\w[._]\w|\(\)|[a-z][A-Z]")
_SPACES = re.compile(rf"{CODE_SPAN}|[ \t]++")
# Chinese and Japanese have no spaces, so a line may be wrapped between any two signs.
_SIGN = r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_WRAP_BETWEEN_SIGNS = re.compile(rf"\n(?<={_SIGN}\n)(?={_SIGN})")


def has_words(text: str) -> bool:
    """A name from code, such as `app.mount()`, is no word even where it is not set as code."""
    first, space, _ = text.partition(" ")
    if space and first.isalpha():
        return True
    rest = TOKEN.sub(" ", _NOT_WORDS.sub(" ", text)).strip()
    return bool(_LETTER.search(rest)) and not (rest.isascii() and " " not in rest and _IDENTIFIER.search(rest))


def unwrapped(lines: list[str]) -> str:
    """One line, with single spaces outside code."""
    text = "\n".join([line.strip(" \t") for line in lines])
    text = (text if text.isascii() or len(lines) == 1 else _WRAP_BETWEEN_SIGNS.sub("", text)).replace("\n", " ")
    return (
        _SPACES.sub(lambda found: found[0] if found["ticks"] else " ", text) if "  " in text or "\t" in text else text
    )


def label_key(label: str) -> str:
    return " ".join(label.split()).casefold()


def with_labels(text: str, defined: Container[str]) -> str:
    """Writes `[text]` as `[text][text]`, which still finds its target once the first half is translated."""

    def spelled_out(link: re.Match[str]) -> str:
        is_short = link["text"] and not link["label"] and label_key(link["text"]) in defined
        return f"[{link['text']}][{link['text']}]" if is_short else link[0]

    return _REFERENCE.sub(spelled_out, text)


def labels_in(text: str, defined: Container[str]) -> set[str]:
    """The labels of reference links and footnotes."""
    found = (label for link in _REFERENCE.finditer(text) for label in link.groups()[1:] if label)
    return {label for label in map(label_key, found) if label in defined or label.startswith("^")}
