"""ICU's choices, such as {n, plural, one {# file} other {# files}}, in which some braces hold words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from modelcache.inputs.split.faults import differences

CATEGORIES = ("zero", "one", "two", "few", "many", "other")

_CHOICE = r"\{\s*+([\w.]++)\s*+,\s*+(plural|selectordinal|select)\s*+,\s*+(?:offset:\s*+(\d++))?"
_HEAD = re.compile(_CHOICE)
_TOKEN = re.compile(rf"{_CHOICE}|''|'[{{}}]++'|[{{}}#]")
_CASE_OR_END = re.compile(r"\s*+(?:([^\s{}]++)\s*+\{|\})")
_QUOTE = re.compile(r"(?<!')'[{}]")


class Choice(NamedTuple):
    name: str
    kind: str
    offset: str
    cases: list[str]
    # The cases that show the number.
    numbered: set[str]


class Parsed(NamedTuple):
    # The words and the simple arguments of all cases.
    flat: str
    choices: list[Choice]
    is_valid: bool


def has_choice(text: str) -> bool:
    return bool(_HEAD.search(text))


def quotes(text: str) -> int:
    return len(_QUOTE.findall(text))


def parse(text: str) -> Parsed:
    flat: list[str] = []
    choices: list[Choice] = []
    # None stands for a simple argument.
    opened: list[Choice | None] = []
    position = 0
    while token := _TOKEN.search(text, position):
        flat.append(text[position : token.start()])
        position, inner = token.end(), opened[-1] if opened else None
        if token[1]:
            inner = Choice(token[1], token[2], token[3] or "", [], set())
            choices.append(inner)
            opened.append(inner)
        elif not (token[0] == "}" and inner):
            flat.append(token[0])
            if token[0] == "{":
                opened.append(None)
            elif token[0] == "}" and opened:
                opened.pop()
            elif inner and token[0] == "#":
                inner.numbered.add(inner.cases[-1])
            continue
        if not (case := _CASE_OR_END.match(text, position)):
            return Parsed(text, choices, False)
        flat.append(" ")
        position = case.end()
        if case[1]:
            inner.cases.append(case[1])
        else:
            opened.pop()
    return Parsed("".join([*flat, text[position:]]), choices, not opened)


def faults(copy: Parsed, original: Parsed) -> Iterator[str]:
    """A language has its own plural categories. All else is read by the program."""
    if not original.is_valid:
        return
    if not copy.is_valid:
        yield "it is not a valid ICU message: each case is a keyword and then its words in braces"
        return
    found, wanted = _merged(copy), _merged(original)
    yield from differences("choice", found.keys(), wanted.keys())
    for choice in copy.choices:
        if not (model := wanted.get(head := _head(choice))):
            continue
        cases, given = set(choice.cases), set(model.cases)
        free = set() if choice.kind == "select" else set(CATEGORIES)
        if missing := (given - free - set(found[head].cases) - _same_as_one(cases)) | (given & {"other"}) - cases:
            yield f'"{head}" lacks the case "{min(missing)}"; keywords are not translated'
        elif unknown := {case for case in cases - given - free if not (free and re.fullmatch(r"=\d+", case))}:
            yield f'"{head}" cannot have the case "{min(unknown)}"; keywords are not translated'
        elif len(cases) < len(choice.cases):
            yield f'"{head}" has a case twice'
        elif free and "other" in model.numbered - found[head].numbered:
            yield f'the case "other" of "{head}" lacks the "#" that stands for the number'


def _same_as_one(cases: set[str]) -> set[str]:
    return {"=1"} if "one" in cases else set()


def _head(choice: Choice) -> str:
    return f"{{{choice.name}, {choice.kind}," + (f" offset:{choice.offset}" if choice.offset else "")


def _merged(message: Parsed) -> dict[str, Choice]:
    """A choice may stand in each case of another."""
    merged: dict[str, Choice] = {}
    for choice in message.choices:
        total = merged.setdefault(_head(choice), choice._replace(cases=[], numbered=set()))
        total.cases.extend(choice.cases)
        total.numbered.update(choice.numbered)
    return merged
