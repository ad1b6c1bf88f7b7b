"""Requests for the items of packs whose entries only the job's own cache keeps. None of these is ever sent."""

from collections.abc import Callable
from functools import partial

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.limits import check_request_size
from modelcache.cache.key import part_digest
from modelcache.cache.outcome import PIECE, VARIABLE
from modelcache.protocols.request import Request
from modelcache.run.question import Question

_STAND_IN = "piece"


class PieceRequests:
    """A key covers the piece, and the key that the question would have for a fixed text.

    A gate can tell that second key, so a piece has the same one whether it is asked directly or through a gate.
    """

    def __init__(self, whole_request: Callable[[Question], Request]) -> None:
        self._whole_request = whole_request
        self._frames: dict[tuple[str, ...], Request] = {}

    def request(self, question: Question) -> Request:
        frame = self._frame(question)
        check_request_size(len(text := _canonical(frame, question)), "the rendered request")
        return Request(
            *frame[:5],
            digest(text),
            frame.route_id,
            partial(_parts, frame, question),
            question.policy,
            frame.prompt_name,
            question.item,
            question.recheck,
            question.check_foreign,
        )

    def canonical_text(self, question: Question) -> str:
        return _canonical(self._frame(question), question)

    def _frame(self, question: Question) -> Request:
        variant = question.label_prefix, question.system, *question.notes
        if variant not in self._frames:
            self._frames[variant] = self._whole_request(question._replace(text=_STAND_IN, copy_of="", fit=None))
        return self._frames[variant]


def _canonical(frame: Request, question: Question) -> str:
    return f'{{"about":{jsontext.dumps(question.about)},"in":"{frame.key}","piece":{jsontext.dumps(question.text)}}}'


def _parts(frame: Request, question: Question) -> dict[str, str]:
    parts = {**frame.parts(), **question.origin()}
    if question.fit:
        parts[PIECE] = part_digest([parts.pop(f"{VARIABLE}input", ""), question.about])
    return parts
