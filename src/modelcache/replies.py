"""Finding the answer in the text that models really give, without guessing."""

import re
from contextlib import suppress
from typing import Any

from modelcache import jsontext
from modelcache.errors import ContractError
from modelcache.question import Schema, is_plain_text

_THINKING_TAGS = ("think", "thinking")
_THINKING_ENDS = re.compile(r"</think(?:ing)?>")
_LANDMARK = re.compile(r"""</?think(?:ing)?>|^\{|\{\s*["'}]|\[\s*(?:[\[\]{"\d-]|true|false|null)""", re.MULTILINE)
_WHOLE_FENCE = re.compile(r"(`{3,}+)(?:json)?(.*)\1", re.DOTALL | re.IGNORECASE)


def read_answer(text: str, contract: Schema | None, prompt: str = "") -> Any:
    """The value that a reply gives, still to be checked against the contract."""
    if not is_plain_text(contract):
        start = next((tag for tag in _THINKING_TAGS if text.lstrip().startswith(f"<{tag}>")), None)
        answer = (_after_block(text, start) if start else text).strip()
        fenced = _WHOLE_FENCE.fullmatch(answer)
        with suppress(ValueError):
            return jsontext.loads(fenced[2] if fenced else answer)
        if answer and contract is not None:
            try:
                return _only_value(answer)
            except ValueError as error:
                raise ContractError(f"it is not one JSON value: {error}") from None
    for tag in _THINKING_TAGS:
        text = _without_thinking(text, tag, prompt)
    if not text.strip():
        raise ContractError("it is empty")
    # A word from an enum, say, is no less right for the newline after it.
    return text.strip() if contract and len(contract) > 1 else text


def _without_thinking(text: str, tag: str, prompt: str) -> str:
    opener, closer = f"<{tag}>", f"</{tag}>"
    starts_with_block = text.lstrip().startswith(opener)
    if opener not in prompt and closer not in prompt:
        # Some chat templates open the block themselves, so a reply may have only its end.
        thinking, ended, answer = text.rpartition(closer)
        if opener not in answer and (starts_with_block or opener not in thinking):
            return answer.lstrip("\r\n ") if ended else text
    # From here on the tag may be content, as in the translation of a page about such models.
    elif not starts_with_block:
        return text
    elif not re.search(rf"(?m)^[ \t]*{opener}", prompt):
        if (answer := _after_block(text, tag)).count(closer) <= answer.count(opener):
            return answer
    elif text.count(closer) == prompt.count(closer):
        return text
    raise ContractError(f"its {opener} block cannot be told from its answer")


def _after_block(text: str, tag: str) -> str:
    _, ended, answer = text.partition(f"</{tag}>")
    if not ended:
        raise ContractError(f"its <{tag}> block never ends, so it has no answer")
    return answer.lstrip("\r\n ")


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
