"""The questions for a document's pieces."""

from collections.abc import Mapping, Sequence

from modelcache.base.errors import ContractError
from modelcache.inputs.split.document import Document, Piece
from modelcache.masking import marks
from modelcache.masking.placeholders import SECRET, Placeholders
from modelcache.run.question import Question
from modelcache.run.question_maker import QuestionMaker, SharedVariables


class Place:
    """Where one piece's answer goes. It remembers the last reply, which is checked first and written later."""

    __slots__ = ("_document", "_last", "_piece")

    def __init__(self, document: Document, piece: Piece) -> None:
        self._document, self._piece, self._last = document, piece, ("", "")

    def __call__(self, reply: str) -> str:
        if reply != (last := self._last)[0]:
            if not reply.strip():
                raise ContractError("it is empty")
            last = self._last = reply, self._document.fit(self._piece, reply.strip())
        return last[1]


def is_echo(document: Document, position: int, fitted: str) -> bool:
    """Whether that is how the piece's own text would be written as its answer."""
    piece = document.pieces[position]
    try:
        return fitted == document.fit(piece, piece.text)
    except ContractError:
        return False


def piece_questions(
    maker: QuestionMaker, shared: SharedVariables, item: str, document: Document, values: Mapping[str, str]
) -> tuple[list[Question], bool]:
    """They come with whether the page has anything to mask.

    It is scanned as a whole: what shows a value to be a secret may stand outside the piece that holds it.
    """
    source, page = item or "the input", shared.placeholders.fork()
    common = shared.masked | {name: page.mask(values[name], source) for name in values if maker.template.uses(name)}
    trial, text = page.fork(), _all_that_is_sent(document)
    is_clean = trial.mask(text, source) == text and not trial.sends_email and not marks.may_hold_placeholder(text)
    secrets = [] if is_clean else sorted({value for value, group in page.find_rendered(text) if group == SECRET})

    def question(piece: Piece) -> Question:
        placeholders, text, about, context = page.fork(), piece.text, piece.about, piece.context
        if not is_clean:
            text, about = (_masked(each, placeholders, secrets, source) for each in (text, about))
            # Context is not in the key, so it must bring no placeholder that a reply could copy.
            context = tuple(each for each in context if _masked(each, page.fork(), secrets, source) == each)
        fields = {"about": about, "context": context, "fit": Place(document, piece), "is_message": bool(piece.name)}
        return maker.finish(shared, item, placeholders, {**common, "input": text}, True, True, **fields)

    return [question(piece) for piece in document.pieces], not is_clean


def _all_that_is_sent(document: Document) -> str:
    """The text, and the pieces that it does not hold letter for letter, such as unwrapped or unescaped ones."""
    text = document.text
    return "\n\n".join(
        [text, *(piece.text for piece in document.pieces if piece.text != text[piece.start : piece.end])]
    )


def _masked(text: str, placeholders: Placeholders, secrets: Sequence[str], source: str) -> str:
    text = placeholders.mask(text, source)
    for secret in sorted((each for each in secrets if each in text), key=len, reverse=True):
        if any(secret in gap for gap in marks.pattern().split(text)):
            text = marks.replace_outside(text, secret, placeholders.hide(secret, SECRET, "secret", source))
    return text
