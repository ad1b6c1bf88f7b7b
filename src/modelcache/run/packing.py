"""Several questions as one, and its reply as theirs."""

import re
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

from modelcache.base import jsontext
from modelcache.base.contract import PLAIN_TEXT, Schema, is_plain_text
from modelcache.base.errors import ContractError
from modelcache.base.reply import Reply
from modelcache.masking import marks
from modelcache.run.question import Question

_NOTE = "The message has several items, each under a {fence} heading. Answer each on its own, in its own property."
_PLACES = "Context only, not part of any answer:"


def pack(questions: Sequence[Question]) -> Question:
    """One question that asks them all, to be sent and never checked. A lone one stays itself, with its context."""
    if len(questions) == 1:
        return questions[0]._replace(notes=(*questions[0].notes, *_place(questions[0])))
    fence = "==="
    while any(f"{fence} item" in question.text for question in questions):
        fence += fence  # An item's own text must not be able to pose as the start of another.
    named = dict(zip(_names(questions), questions, strict=True))
    notes = dict.fromkeys(note for question in questions for note in question.notes)
    texts = (_renumbered(each.text, each, by) for each, by in zip(questions, _offsets(questions), strict=False))
    # A gate must know if any of them has values to fill in.
    return max(questions, key=lambda each: bool(each.placeholders.counts))._replace(
        notes=(*notes, _NOTE.format(fence=fence), *_places(named)),
        text="\n".join(f"{fence} {name}\n{text}" for name, text in zip(named, texts, strict=True)),
        contract=_packed_contract(list(named), questions[0].contract or {}),
        copy_of="",
        rejections=(),
        is_repair=bool(questions[0].rejections),
    )


def unpack(reply: Reply, questions: Sequence[Question]) -> list[Reply | ContractError]:
    """Each question's part of the reply, with an equal share of its cost."""
    if (count := len(questions)) == 1:
        return [reply]
    answers = reply.value if isinstance(reply.value, dict) else {}

    def part(name: str, question: Question, offset: int, share: Reply) -> Reply | ContractError:
        if name not in answers:
            return ContractError("the packed reply has no answer for it")
        if is_plain_text(question.contract) and isinstance(answers[name], str) and not answers[name].strip():
            return ContractError("it is empty")
        try:
            value = jsontext.map_strings(answers[name], lambda text: _renumbered(text, question, -offset))
        except ValueError:
            return ContractError("it has a label of another item")
        return share._replace(value=value, copy_of="")

    parts = map(part, _names(questions), questions, _offsets(questions), reply.shares(count))
    return _unless_slipped(list(parts), questions)


def _unless_slipped(parts: list[Reply | ContractError], questions: Sequence[Question]) -> list[Reply | ContractError]:
    if not questions[0].copy_of:
        return parts
    from modelcache.run.structure.slips import slipped

    copies = [part.value if isinstance(part, Reply) and isinstance(part.value, str) else "" for part in parts]
    for number in slipped([question.copy_of for question in questions], copies):
        parts[number] = ContractError("answers stood under the wrong items; join none, and leave none out")
    return parts


def _names(questions: Sequence[Question]) -> list[str]:
    return [f"item{number}" for number in range(1, len(questions) + 1)]


def _place(question: Question) -> tuple[str, ...]:
    """In sentences, since a small model gives a note that looks like a field back as its answer."""
    above = " > ".join(jsontext.dumps(each) for each in question.context if each != question.copy_of)
    facts = [f"stands under {above}"] if above else []
    facts += [f"is described as {jsontext.dumps(question.about)}"] if question.about else []
    return (f"The user's message {' and '.join(facts)}, which is context and no part of the answer.",) if facts else ()


def _places(named: dict[str, Question]) -> tuple[str, ...]:
    """A note on the pieces of documents. It is kept out of the user's turn, where it would be taken for input."""
    lines = []
    for context, group in groupby(named, key=lambda name: named[name].context):
        first, *others = group
        if context:
            names = f"{first} to {others[-1]}" if others else first
            lines.append(f"{names}: under {' > '.join(map(jsontext.dumps, context))}")
    lines += [f"{name}: {jsontext.dumps(question.about)}" for name, question in named.items() if question.about]
    return ("\n".join([_PLACES, *lines]),) if lines else ()


def _offsets(questions: Sequence[Question]) -> list[int]:
    """Labels run on through a pack, so that an answer given for the wrong item has labels that are not its own."""
    return [0, *accumulate(map(_label_count, questions))]


def _label_count(question: Question) -> int:
    return question.placeholders.labels.count if question.placeholders.labels else 0


def _renumbered(text: str, question: Question, offset: int) -> str:
    """A negative offset undoes a positive one, and raises ValueError for a label of another item."""
    prefix, count = question.label_prefix, _label_count(question)

    def label(match: re.Match[str]) -> str:
        numbers = [int(number) for number in match.groups() if number]
        if offset < 0 and not all(1 <= number + offset <= count for number in numbers):
            raise ValueError
        return "-".join(f"{prefix}{number + offset}" for number in numbers) or match[0]

    return marks.pattern(prefix).sub(label, text) if prefix and offset else text


def _packed_contract(names: list[str], contract: Schema) -> Schema:
    """One property for each item. The item's contract stands once, and its own definitions move to the top."""
    if contract == PLAIN_TEXT:
        return {"type": "object", "properties": dict.fromkeys(names, PLAIN_TEXT), "required": names}
    item = jsontext.loads(jsontext.dumps(contract))
    _move_references(item)
    definitions = {name: inner for group in ("$defs", "definitions") for name, inner in item.pop(group, {}).items()}
    return {
        "type": "object",
        "properties": {name: {"$ref": "#/$defs/item"} for name in names},
        "required": names,
        "$defs": {
            "item": {keyword: value for keyword, value in item.items() if keyword not in ("$schema", "$id")},
            **{f"item_{name}": inner for name, inner in definitions.items()},
        },
    }


def _move_references(node: Any) -> None:
    if isinstance(node, dict) and isinstance(target := node.get("$ref"), str) and target.partition("/")[0] == "#":
        group, _, rest = target[2:].partition("/")
        node["$ref"] = f"#/$defs/item_{rest}" if group in ("$defs", "definitions") else f"#/$defs/item{target[1:]}"
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _move_references(child)
