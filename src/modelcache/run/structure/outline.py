"""What a rewritten copy of a text must keep: its blocks in order, and the parts that are not words."""

import re
from collections import Counter
from textwrap import dedent
from typing import Any

import pyromark
from pyromark import Options

_MARKDOWN = pyromark.Markdown(
    options=Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_GFM
    | Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
    | Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
)
_KINDS = {
    "MetadataBlock": "front matter",
    "Heading": "heading",
    "Paragraph": "paragraph",
    "BlockQuote": "block quote",
    "CodeBlock": "code block",
    "HtmlBlock": "HTML block",
    "List": "list",
    "Item": "list item",
    "TableHead": "table",
    "TableRow": "table row",
    "FootnoteDefinition": "footnote",
}
_DEEPEST_INDENT = 4
_TAG = re.compile(r"<(/?[A-Za-z][\w.:-]*+)(?=[\s/>])([^<>]*+)")
# MyST's directives that hold prose. Other names in braces, such as {r}, mark code.
_PROSE_FENCE = re.compile(
    r"marked \{(?:admonition|attention|caution|danger|deprecated|dropdown|epigraph|error|figure|glossary|grid.*|hint"
    r"|important|list-table|margin|note|seealso|sidebar|tab.*|tip|toctree|todo|topic|version\w+|warning)\}"
)
# What a site's builder reads in the prose: MDX's imports, the kind of an admonition or a directive, a label.
_KEYWORDS = re.compile(
    r"""(?m)^(?:import .*['"];?$|export (?:const|default|function) \w++"""
    r"|(?::{3,}+|!!!|\?\?\?\+?|/{3,}+) ?\{?[a-z][\w-]*+|\.\. [\w:-]+::|\.\. _[\w.-]++:$)"
)
_SETTING = re.compile(r"(?m)^ *+(?:[\w-]++(?::| =) (?:true|false|null|[\d.:TZ+-]++)|(?:layout|template): .*)$")
_PREFORMATTED = re.compile(r"(?s)<pre\b[^<>]*+>((?>(?:(?!</?pre\b).)*))</pre>")
_PROSE = re.compile(
    r"(?m)\w[.!?]$|[<`]|: |\S  +\w|[^\x00-\x7f]"
    r"|(?<!\S)(?:the|an?|to|of|and|or|is|are|be|for|with|that|when|if|not|der|die|das|und|de|la|le|el)(?!\S)"
)
_TARGET = re.compile(r"""\b(?:href|src|to)=["']([^"']*+)""")
_URL = re.compile(r"https?://[\w.~:/?#@!$&+,;=%-]++", re.ASCII)
_HEADING_ID = re.compile(r"\{:? ?(#[^\s}]++)[^{}]{0,200}\}\s*$|\{/\*([\w-]++)\*/\}\s*$")
_FIELD_NAME = re.compile(r"(?m)^[ \t-]*+([\w-]++)(?::(?!\S)| = )")
_PRINTF = re.compile(r"(?<![\d%])%(?:\d\$)?(?:\.\d|0\d)?l{0,2}[sdif@]")
_NAMED = re.compile(r"%\(\w++\)[sdr]|[%$]?\{[\w.]++(?=[}!:]|, ?\w++[,}])|\{[{%][-<%{]? ?/?[\w.$]++", re.ASCII)
# In {n, plural, one {item} other {items}}, the inner braces hold words.
_ICU_CHOICE = re.compile(r", ?(?:plural|select|selectordinal),")
_ICU_CASE = re.compile(r"([,}]\s*+(?:offset:\d+\s*+)?=?\w++\s*+)\{")
_SYLLABLE = re.compile(r"[\u1200-\u137f\u3040-\u30ff\uac00-\ud7af]")
_IDEOGRAPH = re.compile(r"[\u3400-\u9fff]")


class Block:
    def __init__(self, kind: str, detail: str, depth: int) -> None:
        self.kind = kind
        # Whatever else must stay the same, in words that can follow the kind.
        self.detail = detail
        self.depth = depth
        self.pieces: list[str] = []
        # Whether the text must be copied exactly.
        self.is_code = False
        self.targets: set[str] = set()

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def length(self) -> int:
        """In letters, of which a syllable's sign is worth about two, and a Chinese character three."""
        text = " ".join(self.text.split())
        return (
            len(text) if text.isascii() else len(text) + _SYLLABLE.subn("", text)[1] + 2 * _IDEOGRAPH.subn("", text)[1]
        )


class Outline:
    """Any text is read as Markdown. Plain text then has paragraphs, and HTML has tags."""

    def __init__(self, text: str) -> None:
        self.blocks: list[Block] = []
        self.inline_code: set[str] = set()
        self.targets: set[str] = set()
        self.tags: Counter[str] = Counter()
        # Lines outside fenced code that a copy must have too.
        self.literals = [line for code in _PREFORMATTED.findall(text) for line in code.splitlines()]
        self._closed_tags = set(re.findall(r"</([\w.:-]++)", text))
        self._read(text, _DEEPEST_INDENT)
        prose = "\n".join(block.text for block in self.blocks if not block.is_code)
        self.targets.update(url.rstrip(".,;:!?") for url in _URL.findall(prose))
        self.targets.update(*(block.targets for block in self.blocks))
        self.literals += _KEYWORDS.findall(prose)
        self.arguments = _format_arguments(_URL.sub("", prose))

    def _read(self, text: str, indents_left: int) -> None:
        data = text.encode(errors="replace")
        self.targets.update(link["dest"] for link in _MARKDOWN.reference_definitions(text).values())
        opened: list[Block] = []
        event: Any
        for event, span in _MARKDOWN.events_with_range(text, merge_text=True):
            what, value = _unpacked(event)
            if what == "Start":
                name, fields = _unpacked(value)
                if name in ("Link", "Image"):
                    (opened[-1] if opened else self).targets.add(fields["dest_url"])
                elif name in _KINDS:
                    opened.append(self._open(name, fields, data, span, opened))
            elif what == "End":
                if _unpacked(value)[0] in _KINDS:
                    self._close(opened.pop(), indents_left)
            elif what == "Rule":
                self.blocks.append(Block("rule", "", len(opened)))
            elif opened:
                self._add(what, value, opened[-1])

    def _open(self, name: str, fields: Any, data: bytes, span: Any, opened: list[Block]) -> Block:
        # Blank lines between a list's items wrap each in a paragraph, and change nothing that matters.
        if name == "Paragraph" and opened and opened[-1] is self.blocks[-1] and opened[-1].kind == "list item":
            return opened[-1]
        block = Block(_KINDS[name], "", len(opened))
        if name == "Heading":
            block.detail = f"of level {fields['level'][1]}"
        elif name == "List":
            block.detail = "with bullets" if fields is None else "with numbers"
        elif name in ("TableHead", "TableRow"):
            row = data[span["start"] : span["end"]].replace(b"\\|", b"").strip().strip(b"|")
            block.detail = f"of {row.count(b'|') + 1} cells"
        elif name == "CodeBlock" and fields == "Indented":
            block.kind = "indented block"
        elif name == "CodeBlock":
            block.is_code, block.detail = True, "".join(f"marked {word}" for word in fields["Fenced"].split()[:1])
        elif name in ("BlockQuote", "FootnoteDefinition") and fields:
            block.detail = f"marked {fields}"
        self.blocks.append(block)
        return block

    def _add(self, what: str, value: Any, block: Block) -> None:
        if what == "Code":
            self.inline_code.add(" ".join(value.split()))
        elif what == "InlineHtml":
            self._add_tags(value)
        elif what == "FootnoteReference":
            self.targets.add(f"[^{value}]")
        elif what == "TaskListMarker":
            block.detail = "with a ticked box" if value else "with an empty box"
        else:
            block.pieces.append(value or "\n")

    def _add_tags(self, html: str) -> None:
        for name, rest in _TAG.findall(html):
            # Words in angle brackets, as in <your name>, are never closed and set nothing.
            if name.lstrip("/") in self._closed_tags or name in ("br", "hr", "li", "p") or re.search("=|/$", rest):
                self.tags[f"<{name}>"] += 1
        self.targets.update(_TARGET.findall(html))

    def _close(self, block: Block, indents_left: int) -> None:
        if block.kind == "heading" and (found := _HEADING_ID.search(block.text)):
            block.detail += f" with the ID {found[1] or found[2]}"
        elif block.kind == "front matter":
            block.detail = f"with the fields {', '.join(_FIELD_NAME.findall(block.text))}"
            self.literals += _SETTING.findall(block.text)
        elif block.kind == "HTML block":
            self._add_tags(block.text)
        elif (block.kind == "indented block" or _PROSE_FENCE.fullmatch(block.detail)) and indents_left:
            # Indentation marks code only in plain Markdown. Admonitions, MDX and plain text indent their prose.
            text, block.pieces, block.is_code = block.text, [], False
            if block.kind == "indented block":
                self.literals += _commands(text, self.blocks[-2].text if len(self.blocks) > 1 else "")
            self._read(dedent(text), indents_left - 1)


def _unpacked(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _commands(text: str, introduction: str) -> list[str]:
    """The lines of an indented block, without comments, if they read as commands or statements and not as prose."""
    code = re.sub(r"(?m)(?:^| )(?:#|//) .*", "", text)
    unquoted = re.sub(r"""(["']).*?\1""", "", code)
    is_announced = introduction.rstrip().endswith(":") or re.search(r"\$ | --?[a-z]|=|\w\(", unquoted)
    return code.splitlines() if is_announced and re.match(r"\s*+[$a-z./]", code) and not _PROSE.search(unquoted) else []


def _format_arguments(prose: str) -> Counter[str]:
    """Positional arguments are counted. A named one may stand more often in one language, as in plural forms.

    Unlike in a message, only an expression's start must stay: a shortcode or a template's tag may hold words.
    """
    if _ICU_CHOICE.search(prose):
        prose = _ICU_CASE.sub(r"\1 ", prose)
    positional = (re.sub(r"\d\$", "", found) for found in _PRINTF.findall(prose))
    return Counter([*positional, *{found.replace(" ", "") for found in _NAMED.findall(prose)}])
