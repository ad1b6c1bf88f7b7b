"""A page as CommonMark would have to spell it, so that one parser finds the prose of every site builder's dialect.

The shadow has one byte for each character of the page. A line of markup becomes an empty heading, which holds no
words and ends the paragraph above. Markup whose content may be indented also becomes a list item, so that the
content is not taken for code.
"""

import re

from modelcache.inputs.split.markdown.syntax import BLOCK_TAG, BRACES, COMMENT, TAG, VERBATIM

_LINE = re.compile(
    r"\n[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?(?:"
    r"(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+)|(?P<markup>[<{](?!<<))|(?P<math>\$\$(?!.*\$\$))|(?P<definition>: )"
    r"|(?P<alert>\[![A-Z]++\] ++(?=\S))"
    r"|(?P<indenting>(?:!!!|\?\?\?\+?) ++[\w-]|===[!+]* ++[\"'])"
    r"|(?P<marker>:::|///|\[![\w-]++\]|<<<|-++8<-|\*\[[^\]\n]++\]:|(?i:\[\[?_?toc_?\]\]?) *+$|\$\$.*\$\$ *+$)"
    r"|(?<=\n)(?P<module>import (?:[{*'\"]|type \{|[\w$]++(?:, *+[{*]| from ['\"]))"
    r"|export (?:[{*]|default |(?:const|let|var) [\w${\[].*=|(?:async )?function\b.*\(|class \w.*\{))"
    r")",
    re.MULTILINE,
)
_TITLE = re.compile(
    r"(?:!!!|\?\?\?|===)[^\"\n]*+\"(.+)\" *+$|/{3,}+[^|\n]*+\| *+(.+)|:{3,}+ *+[\w-]++\[(.+)\]"
    r"|:{3,}+ *+(?:[\w-]++|\{[\w-]++\}) ++([^{\s].*)|\[![\w-]++\][+-]? ++(.+)",
    re.MULTILINE,
)
# MyST's directives that hold prose. Other names in braces, such as {r}, mark code.
_PROSE_FENCE = re.compile(
    r"\{(?:admonition|attention|caution|danger|dropdown|error|hint|important|note|seealso|tip|warning)\} *+(.*)"
)
_OPTIONS = re.compile(r"(?>(?:\n *+:[\w-]++:.*)*)")
_MODULE = re.compile(r".*+(?>(?:\n.++|\n++[ \t)}\]].*+)*)")
_MARKUP = re.compile(rf"(?:{TAG}|{COMMENT}|<[!?][A-Za-z][^<>]*+>|{BRACES})[ \t]*+")
_VERBATIM = re.compile(
    rf"<({VERBATIM})(?=[\s>])|\{{(?:\{{[<%]|%-?) *+("
    r"highlight|(?:\w++[-_])*code(?:block|[-_][\w-]++)?|mermaid|math|katex|comment|[\w-]++(?=[^}]* (?:code)?lang=)"
    r")(?![\w-])"
)
_INLINE_TAG = re.compile(r"</?(?:a|abbr|b|br|code|del|em|i|img|ins|kbd|mark|s|samp|small|span|strong|su[bp]|u|var)\b")
_INDENTED_CODE = re.compile(r"\n *+\n(?: {4}|\t)[ \t]*+[^<\s]")


class Shadow:
    def __init__(self, text: str, start: int, is_mdx: bool) -> None:
        """What is before `start` is front matter."""
        # Each line is found by the line end before it.
        self._text = f"\n{text}\n"
        self._bytes = bytearray(self._text.encode("ascii", "replace"))
        self._is_mdx = is_mdx
        self._never_closed: set[str] = set()
        # Where the titles of admonitions start.
        self.titles: set[int] = set()
        # Where a line's words start in the page, by where they start in the shadow.
        self.starts: dict[int, int] = {}
        self._write(1, start + 1, "", "\n")
        while line := _LINE.search(self._text, start):
            start = self._read(line, str(line.lastgroup))
        self.text = self._bytes[1:-1].decode()

    def _read(self, line: re.Match[str], kind: str) -> int:
        """Returns where to read on."""
        text, start = self._text, line.start(kind)
        end = text.index("\n", start)
        if kind == "fence":
            indent = start - line.start() + 2
            closing = self._find(rf"\n[ \t>]{{0,{indent}}}({line[kind]}{line[kind][0]}*+)[ \t]*+(?=\n)", end)
            if not (closing and (directive := _PROSE_FENCE.match(text, line.end()))):
                return closing.end() if closing else end
            self._write(*closing.span(1), "#")
            self._write(start, end := _end(_OPTIONS, text, end), "#")
            self._title(*directive.span(1))
        elif kind == "markup":
            return self._markup(start)
        elif kind == "alert":
            self._write(start, line.end(), "", "x")
            self.starts[start - 1] = line.end() - 1
        elif kind == "definition":
            self._write(start, start + 1, "-")
        elif kind == "module":
            self._write(start, end := _end(_MODULE, text, start), "#")
        elif kind == "math":
            if closing := self._find(r"\$\$.*", end):
                self._write(start, end := closing.end(), "#")
        else:
            self._write(start, end := _end(_OPTIONS, text, end), "- #" if kind == "indenting" else "#")
            if title := _TITLE.match(text, start):
                self._title(*title.span(title.lastindex or 0))
        return end

    def _markup(self, start: int) -> int:
        text, end, depth, is_inline = self._text, start, 0, True
        while markup := _MARKUP.match(text, end):
            is_inline = is_inline and bool(_INLINE_TAG.match(text, end))
            tag = markup[0].rstrip()
            if (after := self._after_verbatim(end, tag)) is None and tag[0] == "<" and tag[1] not in "!?":
                depth += -1 if tag[1] == "/" else not tag.endswith("/>")
            end = after or markup.end()
        if end == start:
            return start
        line_end = text.index("\n", end)
        if end == line_end and not is_inline:
            # After a tag of HTML, unlike a component, an indented block is code.
            is_code_next = not self._is_mdx and text[start + 1].islower() and _INDENTED_CODE.match(text, end)
            self._write(start, end, "- #" if depth > 0 and not is_code_next else "#")
        elif BLOCK_TAG.match(text, start):
            self._write(start, end, "# " if text.endswith(">", end, line_end) else "- ", "x")
            self.starts[start + 1] = start - 1
        else:
            self._write(start, len(text[start:end].rstrip()) + start, "", "x")
        return end

    def _after_verbatim(self, start: int, tag: str) -> int | None:
        if not (opening := _VERBATIM.match(tag)) or tag.endswith(("/>", "/>}}")):
            return None
        ending = rf"</{opening[1]}\s*+>" if opening[1] else rf"(?:/|end) ?{opening[2]} *+(?:[>%]\}}\}}|-?%\}})"
        closing = self._find(ending + r"[ \t]*+", start)
        return closing.end() if closing else None

    def _find(self, pattern: str, start: int) -> re.Match[str] | None:
        found = None if pattern in self._never_closed else re.compile(pattern).search(self._text, start)
        if not found:
            self._never_closed.add(pattern)
        return found

    def _title(self, start: int, end: int) -> None:
        self._write(start, start + len(self._text[start:end].rstrip()), "", "x")
        self.titles.add(start - 1)

    def _write(self, start: int, end: int, marker: str, filler: str = " ") -> None:
        self._bytes[start:end] = marker.ljust(end - start, filler)[: end - start].encode()


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
