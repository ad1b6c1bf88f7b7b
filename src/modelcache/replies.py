"""Finding the answer in the text that models really give, without guessing."""

import re
from contextlib import suppress
from typing import Any

from modelcache import jsontext
from modelcache.errors import ContractError
from modelcache.question import Schema, is_plain_text

_THINKING_STARTS = re.compile(r"<think(?:ing)?>")
_THINKING_ENDS = re.compile(r"</think(?:ing)?>")
# Some chat templates open the block themselves, so the reply has only its end.
_THINKING_ENDS_ALONE = re.compile(r"^</think(?:ing)?>[ \t\r]*$", re.MULTILINE)
_LANDMARK = re.compile(r"""</?think(?:ing)?>|^\{|\{\s*["'}]|\[\s*(?:[\[\]{"\d-]|true|false|null)""", re.MULTILINE)
_WHOLE_FENCE = re.compile(r"(`{3,}+)(?:json)?(.*)\1", re.DOTALL | re.IGNORECASE)


def read_answer(text: str, contract: Schema | None) -> Any:
    """The value that a reply gives, still to be checked against the contract."""
    answer = _after_thinking(text)
    if not answer.strip():
        raise ContractError("it is empty")
    if is_plain_text(contract):
        return answer
    fenced = _WHOLE_FENCE.fullmatch(answer.strip())
    with suppress(ValueError):
        return jsontext.loads(fenced[2] if fenced else answer)
    if contract is None:
        return answer
    try:
        return _only_value(answer)
    except ValueError as error:
        raise ContractError(f"it is not one JSON value: {error}") from None


def _after_thinking(text: str) -> str:
    if _THINKING_STARTS.match(text.lstrip()):
        end = _THINKING_ENDS.search(text)
        if not end:
            raise ContractError("its <think> block never ends, so it has no answer")
    elif not (end := _THINKING_ENDS_ALONE.search(text)) or _THINKING_STARTS.search(text, 0, end.start()):
        return text
    return text[end.end() :].lstrip("\r\n ")


def _only_value(text: str) -> Any:
    """The one JSON value among prose. Whatever stands before the end of a thinking block is a draft."""
    jsontext.check_nesting(text)
    found: tuple[int, int] | None = None
    position = 0
    while landmark := _LANDMARK.search(text, position):
        try:
            if landmark[0].startswith("<"):
                raise ValueError("its <think> block never ends")
            position = jsontext.STRICT_DECODER.raw_decode(text, landmark.start())[1]
            if found:
                raise ValueError("there is more than one")
            found = landmark.start(), position
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        except ValueError:
            if not (end := _THINKING_ENDS.search(text, max(position, landmark.start()))):
                raise
            found, position = None, end.end()
    if not found:
        raise ValueError("there is none")
    # A value inside a sentence may be an example, or a quotation in a refusal.
    before, after = text[: found[0]].rpartition("\n")[2], text[found[1] :].partition("\n")[0]
    if not re.search(r"(^|```(json)?|</think(ing)?>)$", before.strip()) or after.strip(" \t\r`"):
        raise ValueError("it stands inside a sentence")
    return jsontext.loads(text[found[0] : found[1]])
