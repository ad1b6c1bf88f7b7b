"""Markdown and MDX as pieces: paragraphs, headings, list items, cells, and the front matter's title and description."""

import re
from functools import cached_property

from modelcache.base.errors import ContractError
from modelcache.inputs.split.document import Document, Piece
from modelcache.inputs.split.faults import lacks
from modelcache.inputs.split.markdown import anchors, fitting, front_matter
from modelcache.inputs.split.markdown.blocks import Span, defined_labels, spans, trimmed
from modelcache.inputs.split.markdown.shadow import Shadow
from modelcache.inputs.split.markdown.syntax import has_words, labels_in, unwrapped, with_labels

_LONGEST_CONTEXT = 60
_HARD_BREAK = re.compile(r"(?:(?<! )  ++|(?<!\\)\\)\n")


def split(text: str, path: str) -> Document:
    return MarkdownPage(text, path.lower().endswith(".mdx"))


class MarkdownPage(Document):
    def __init__(self, text: str, is_mdx: bool) -> None:
        self.text, self.pieces = text, []
        self._is_mdx = is_mdx
        self._spans: dict[int, Span] = {}
        self._headings: list[tuple[int, int]] = []
        self._body = body = front_matter.length(text)
        shadow = Shadow(text, body, is_mdx)
        self._labels = defined_labels(text, shadow)
        fields = list(front_matter.fields(text[:body]))
        title = next((words[:_LONGEST_CONTEXT] for name, words, _, _ in fields if name == "title"), "")
        context: tuple[str, ...] = (title,) if title else ()
        for _, words, start, end in fields:
            if has_words(words):
                self.pieces.append(Piece(words, start, end, context=context))
                self._spans[start] = Span(start, end, "field")
        for span in spans(text, shadow):
            words = self._words(text[span.start : span.end], span)
            if span.kind == "heading":
                self._headings.append((span.start, span.end))
                title = title or words[:_LONGEST_CONTEXT]
                context = (title,)
            if has_words(words):
                self.pieces.append(Piece(words, span.start, span.end, context=context))
                self._spans[span.start] = span
            if span.kind == "heading" and words[:_LONGEST_CONTEXT] != title:
                context = (title, words[:_LONGEST_CONTEXT])

    def words_after(self, piece: Piece, fitted: str) -> str | None:
        """An answer such as `z.B.` has no words, and so is no piece of the copy."""
        span = self._spans[piece.start]
        words = front_matter.words_of(fitted) if span.kind == "field" else self._words(fitted, span)
        is_whole = trimmed(fitted, 0, len(fitted), span.kind, span.quotes) == (0, len(fitted))
        return words if is_whole and has_words(words) else None

    def fit(self, piece: Piece, reply: str) -> str:
        old, span = self.text[piece.start : piece.end], self._spans[piece.start]
        if reply == piece.text or (new := "\n".join(fitting.lines_of(reply, piece.text))) == piece.text:
            return old
        if span.kind == "field":
            return front_matter.written(new, old)
        if "[" in piece.text and (lost := labels_in(piece.text, self._labels) - labels_in(new, self._labels)):
            raise ContractError(lacks("label", (f"[{label}]" for label in lost)))
        new = fitting.with_same_markup(new, piece.text, self._is_mdx)
        if span.kind == "paragraph":
            return self._as_paragraph(new, piece, span)
        new = fitting.without_last_escape(new)
        if span.kind == "cell":
            new = re.sub(r"(?<!\\)((?:\\\\)*)\|", r"\1\\|", new) if "|" in new else new
            # Even an escaped backslash would hide the bar after it.
            new = new[:-2] + "&#92;" if new.endswith("\\") else new
        elif span.kind == "title":
            return self._as_title(new, piece)
        elif new.endswith("#"):
            new = re.sub(r"(?<!\S)#++\Z", r"\\\g<0>", new)
        # An underlined heading starts its line, and so may a row's first cell.
        if not (self._before(piece).rstrip().endswith(("#", "|"))):
            new = fitting.inside_paragraph(new, piece.text, is_html=False)
            # With a bar, an underlined heading would be a table.
            new = re.sub(r"\\?\|", "&#124;", new) if span.kind == "heading" and "|" not in old else new
        return new + self._anchors(piece, old, new) if span.kind == "heading" else new

    def _words(self, words: str, span: Span) -> str:
        if "\n" in words:
            if span.quotes:
                words = re.sub(rf"\n(?:[ \t]*+>){{1,{span.quotes}}}", "\n", words)
            lines = _HARD_BREAK.split(words) if span.kind == "paragraph" else [words]
            words = "\n".join(filter(None, (unwrapped(line.split("\n")).strip() for line in lines)))
        elif "  " in words or "\t" in words:
            words = unwrapped([words])
        if span.kind == "heading":
            words = anchors.WRITTEN.sub("", words).rstrip()
        return with_labels(words, self._labels) if self._labels and "[" in words else words

    def _before(self, piece: Piece) -> str:
        return self.text[self.text.rfind("\n", 0, piece.start) + 1 : piece.start]

    def _as_paragraph(self, new: str, piece: Piece, span: Span) -> str:
        # Of the words that may start a line, only MDX's `import` and `export` mean something.
        if new[0].isalpha() and new[0] not in "ie" and "\n" not in new and new[-1] != "\\":
            return new
        is_html = self.text[max(0, piece.start - 200) : piece.start].rstrip(" \t").removesuffix("\n").endswith(">")
        # The whole is tested first, as a link's definition may take several lines.
        lines = fitting.inside_paragraph(new, piece.text, is_html and not span.quotes).split("\n")
        lines[1:] = (
            fitting.inside_paragraph(line, source, is_html and not span.quotes)
            for line, source in zip(lines[1:], piece.text.split("\n")[1:], strict=True)
        )
        if len(lines) == 1:
            return fitting.without_last_escape(lines[0])
        old = self.text[piece.start : piece.end]
        # The source's own break, with the markers and the indentation of the line after it.
        breaks = re.search(rf"{_HARD_BREAK.pattern}(?:[ \t]*+>){{0,{span.quotes}}}[ \t]*+", old)
        return (breaks[0] if breaks else " ").join(map(fitting.without_last_escape, lines))

    def _as_title(self, new: str, piece: Piece) -> str:
        closing = self.text[piece.end : piece.end + 1]
        if closing == "]" and new.count("[") != new.count("]"):
            return re.sub(r"\\?([\[\]])", r"\\\1", new)
        return new.replace('"', "&quot;") if closing == '"' else new

    def _anchors(self, piece: Piece, old: str, new: str) -> str:
        """Any page may link to a heading, so this does not depend on which do."""
        ids = self._implied_ids.get(piece.start, [])
        if piece.start == self._headings[0][0] and self.text[self._body : piece.start].strip() in ("#", ""):
            # Some builders show the title's tags in their menus, and a link from elsewhere opens at the top anyway.
            ids = [name for name in ids if f"#{name}" in self.text]
        added = [f'<a id="{name}"></a>' for name in ids] if ids and anchors.ids_of(new) != anchors.ids_of(old) else []
        return "".join([*anchors.WRITTEN.findall(old), *added])

    @cached_property
    def _implied_ids(self) -> dict[int, list[str]]:
        return dict(anchors.implied_ids(self.text, self._headings))
