"""How a reply differs from its source in anything but words. Each fault is worded for the model to repair."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from modelcache.base import jsontext
from modelcache.inputs.split.faults import differences, lacks, quote, refuse_any
from modelcache.inputs.split.markdown.anchors import ids_of
from modelcache.masking import marks
from modelcache.run.structure.chatter import is_refusal, remark, unfenced
from modelcache.run.structure.dialects import as_markdown
from modelcache.run.structure.outline import Block, Outline

# How many times longer or shorter a copy may be: as a whole, and in one block. Short texts vary more, hence the slack.
_WHOLE_RATIO, _BLOCK_RATIO, _SLACK = 1.75, 2.3, 25
_VALUE = r"(?m)^[ \t-]*+([\w-]++): ++(\S.*)"
# What YAML reads as one string: quoted whole, a block or a collection, or bare with nothing that starts a new field.
_WELL_FORMED = r"""(?:"(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?)(?: ++#.*)?\s*|[\[{|>].*|[^"'`@*](?:(?!:\s|:$).)*"""


def check_structure(reply: str, source: str) -> None:
    """Both texts are masked, so a complaint can quote them."""
    if reply != source:
        refuse_any(_faults(reply, source))


def check_message(reply: str, source: str) -> None:
    """The same for a message of a locale file. A word before each line keeps `# of files` from being a heading."""
    if reply != source and (is_refusal(reply, source) or unfenced(reply, source) != reply or remark(reply, source)):
        check_structure(reply, source)
    check_structure(*(re.sub(r"(?m)^", "x ", text) for text in (reply, source)))


def _faults(reply: str, source: str) -> Iterator[str]:
    copy, original = Outline(as_markdown(reply, source)), Outline(as_markdown(source, source))
    is_bare = all(block.kind == "paragraph" for block in copy.blocks) and not (copy.targets or copy.inline_code)
    if is_bare and is_refusal(reply, source):
        yield "it is a refusal, not a copy of the input"
        return
    if unfenced(reply, source) != reply:
        yield "it has a fence or quotes around it"
    if line := remark(reply, source):
        yield f"the remark {quote(line)} is no part of the input"
    yield from differences("placeholder", marks.count_placeholders(reply), marks.count_placeholders(source))
    if (skeleton := _json_skeleton(source)) and skeleton != _json_skeleton(reply):
        yield "it is not valid JSON with the very keys of the input"
    yield from _block_faults(copy.blocks, original.blocks)
    yield from _link_faults(copy, original)
    yield from _literal_faults(reply, source, original.literals)
    # Setting one more of the source's names as code harms nothing.
    invented = {code for code in copy.inline_code - original.inline_code if code not in source}
    yield from differences("inline code", copy.inline_code & original.inline_code | invented, original.inline_code)
    yield from differences("tag", copy.tags - _added_emphasis(copy, original, source), original.tags)
    yield from differences("format argument", copy.arguments, original.arguments)


def _added_emphasis(copy: Outline, original: Outline, source: str) -> Counter[str]:
    """Stars mark no emphasis inside a word or beside Chinese punctuation, so translators write tags for them."""
    pairs = [(f"<{name}>", f"</{name}>") for name in ("b", "i", "em", "strong")] if {"*", "_"} & {*source} else []
    added = copy.tags - original.tags
    return Counter({tag: added[tag] for pair in pairs if added[pair[0]] == added[pair[1]] for tag in pair})


def _link_faults(copy: Outline, original: Outline) -> Iterator[str]:
    # A link to a heading on the page may follow the heading's new words.
    pairs = list(zip(copy.blocks, original.blocks, strict=False))
    headings = ((new.text, old.text) for new, old in pairs if new.kind == old.kind == "heading")
    anchors = {f"#{ids_of(new)[0]}": f"#{ids_of(old)[0]}" for new, old in headings}

    def restored(targets: set[str]) -> set[str]:
        return {target if target in original.targets else anchors.get(target, target) for target in targets}

    if (targets := restored(copy.targets)) != original.targets:
        yield from differences("link target", targets, original.targets)
    elif len(copy.blocks) == len(original.blocks):
        for new, old in pairs:
            if (moved := old.targets - restored(new.targets)) and restored(new.targets) - old.targets:
                yield f"its {old.kind} for {quote(old.text)} must link to {quote(*sorted(moved))}"


def _literal_faults(reply: str, source: str, literals: list[str]) -> Iterator[str]:
    def spaced(text: str) -> str:
        return "".join(f" {token} " for token in re.findall(r"\w+|\S", text))

    found, shown = (spaced(text) if literals else "" for text in (reply, source))
    wanted = Counter(literal for literal in literals if literal.strip())
    if lost := [text for text, n in wanted.items() if found.count(spaced(text)) < min(n, shown.count(spaced(text)))]:
        yield lacks("code or keyword", lost)


def _block_faults(copy: list[Block], original: list[Block]) -> Iterator[str]:
    found, wanted = (Counter(block.kind for block in blocks) for blocks in (copy, original))
    if found != wanted:
        counts = (
            f"{kind}: {found[kind]}, not {wanted[kind]}" for kind in wanted + found if found[kind] != wanted[kind]
        )
        yield f"it has other blocks than the input ({'; '.join(counts)}), and must add and drop none"
        return
    for new, old in zip(copy, original, strict=True):
        if (new.kind, new.detail, new.depth) != (old.kind, old.detail, old.depth):
            other = "it at another depth" if _shape(new) == _shape(old) else f"a {_shape(new)}"
            yield f"where the input has the {_shape(old)} {quote(old.text)}, it has {other}"
            return  # Every block after it is out of step too.
        if old.is_code and _lines(new.text) != _lines(old.text):
            yield f"it has changed the code {quote(old.text)}, which must be copied exactly, comments too"
        elif how := _implausible(new.length, old.length, _BLOCK_RATIO):
            yield f"its {old.kind} for {quote(old.text)} is far too {how}"
        elif old.kind == "front matter" and (broken := _broken_fields(new.text) - _broken_fields(old.text)):
            yield f"the value of {min(broken)} in its front matter is not valid YAML; put it in double quotes"
    lengths = (sum(block.length for block in blocks if not block.is_code) for blocks in (copy, original))
    if how := _implausible(next(lengths), next(lengths), _WHOLE_RATIO):
        yield f"it is far too {how} to be a copy of the input"


def _implausible(length: int, wanted: int, ratio: float) -> str:
    return "long" if length > (wanted + _SLACK) * ratio else "short" if length < (wanted - _SLACK) / ratio else ""


def _json_skeleton(text: str) -> Any:
    """A JSON object without its strings' text, or None if the text is not one."""

    def blanked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: blanked(inner) for name, inner in value.items()}
        return [*map(blanked, value)] if isinstance(value, list) else "" if isinstance(value, str) else value

    with suppress(ValueError):
        return blanked(jsontext.loads(text)) if text.lstrip().startswith("{") else None
    return None


def _broken_fields(front_matter: str) -> set[str]:
    return {name for name, value in re.findall(_VALUE, front_matter) if not re.fullmatch(_WELL_FORMED, value)}


def _shape(block: Block) -> str:
    return f"{block.kind} {block.detail}".rstrip()[:200]


def _lines(code: str) -> list[str]:
    return [line.rstrip() for line in code.rstrip().splitlines()]
