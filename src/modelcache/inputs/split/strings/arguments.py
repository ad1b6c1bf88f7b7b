"""The parts of a message that a program reads. Each fault is worded for the model to repair."""

import re
from collections.abc import Iterable, Iterator

from modelcache.inputs.split.faults import differences, unpaired
from modelcache.inputs.split.strings import icu

# Polyglot takes as many forms as the language has. With vue-i18n's single bar, their number decides their meaning.
POLYGLOT_SEPARATOR = "||||"

_CONVERSION = r"[-+#0']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh?|ll?|[zjtL])?[sdiufFeEgGxXocpr@]"
# These are filled in the order in which they stand.
_UNNAMED = rf"(?<!\d)%{_CONVERSION}|%<PRI\w++>|\{{(?:[:!][^{{}}\s]*+)?\}}"
_NAMED = (
    rf"%(?:\d++\$|\([\w.-]++\)|<\w++>){_CONVERSION}|%[A-Za-z_]\w\w++%"
    r"|\{\{\{?[^{}]++\}\}\}?|\{%[^{}]*+\}|[%$]?\{ *+[\w.$\[\]-]++ *+(?:[,:!][^{}]*+)?\}|\{'[^'{]*+'\}|\{'\{'\}"
    r"|\$t\([^()]*+\)|@(?:\.\w++)?:(?:\([\w.-]++\)|[\w.-]*\w)|\$\w++\$|\b__[A-Z][A-Z_]*__"
)
# A price, a Turkish percentage or a French colon looks the same, so a reply may add these.
_DOUBTFUL = r"(?<![^\s(\"'>]):[a-z_]\w++(?!:)|\$(?:[A-Za-z_]\w*+|[1-9](?![.,]?\d))|(?<!\d)%[1-9](?!\w)"
_ARGUMENT = re.compile(rf"%%|({_NAMED})|({_UNNAMED})|({_DOUBTFUL})", re.ASCII)
_TAG = re.compile(r"<(/?)(\d++|[A-Za-z][\w.:-]*+)(?:\s[^<>]*?)?(/?)>", re.ASCII)
_ADDRESS = re.compile(
    r"(?<![\w+.-])(?:[a-z][a-z+.-]*+://|mailto:|www\.)[!-~]*+|(?<![\w+.-])[\w+.-]++@[\w-]++\.[\w.-]++"
)
_ESCAPE = re.compile(r"%[-_0^:]?[A-Za-z](?![A-Za-z]{2})|&#?\w++;")
_DATE_FIELDS = r"(?:YYYY|yyyy|YY|yy|M{1,4}|Do|D{1,2}|d{1,4}|E{3,4}|HH?|hh?|mm|ss|SSS|[aATZ])"
_DATE_PATTERN = re.compile(rf"(?=.*(?:YY|yy|MM|HH|mm))(?>(?:{_DATE_FIELDS}|[ ,./:-])+)")
_WORDS_IN_BRACKETS = re.compile(r"<[A-Za-z ]{3,}+>")
_LETTER = re.compile(r"[^\W\d_]")
_SYNTAX = re.compile(r"[%{}$@:<|&]|__|www\.")
_COUNT = re.compile(r"\W++count\W*+")


def has_words(text: str) -> bool:
    if _SYNTAX.search(text) and not _WORDS_IN_BRACKETS.fullmatch(text):
        text = icu.parse(text).flat if icu.has_choice(text) else text
        if _DATE_PATTERN.fullmatch(text):
            return False
        for pattern in (_TAG, _ARGUMENT, _ADDRESS, _ESCAPE):
            text = pattern.sub(" ", text)
    return bool(_LETTER.search(text)) and not _DATE_PATTERN.fullmatch(text)


def arguments(text: str) -> tuple[set[str], list[str], set[str]]:
    """The named ones, the unnamed ones in order, and those that may be prose."""
    found = _ARGUMENT.findall(_ADDRESS.sub(_without_percent_escapes, text) if "://" in text else text)
    named, unnamed, doubtful = ([groups[kind] for groups in found if groups[kind]] for kind in range(3))
    if doubtful and "$1" not in doubtful:
        doubtful = [name for name in doubtful if not re.fullmatch(r"\$\d", name)]
    return {name.replace(" ", "") for name in named}, unnamed, set(doubtful)


def faults(
    reply: str, source: str, is_icu: bool = False, is_plural: bool = False, is_printf: bool = False
) -> Iterator[str]:
    if not (_SYNTAX.search(reply) or _SYNTAX.search(source)):
        return
    if is_icu and icu.quotes(reply) > icu.quotes(source):
        yield "an apostrophe before a brace turns the argument into plain text; write \u2019 there"
    has_choice = icu.has_choice(source)
    if has_choice:
        copy, original = icu.parse(reply), icu.parse(source)
        yield from icu.faults(copy, original)
        reply, source = copy.flat, original.flat
    if POLYGLOT_SEPARATOR in source:
        if "|" in reply.replace(POLYGLOT_SEPARATOR, "") and "|" not in source.replace(POLYGLOT_SEPARATOR, ""):
            yield f'its plural forms must be separated by "{POLYGLOT_SEPARATOR}"'
    elif reply.count("|") != source.count("|") and not has_choice:
        yield f'it must have exactly {source.count("|")} of "|", which separates plural forms'
    (named, unnamed, doubtful), (wanted, in_order, maybe) = arguments(reply), arguments(source)
    # Chinese and Japanese put no space before :name.
    found = named | {name for name in maybe if name in doubtful or _stands_in(reply, name)}
    # The form for "1 file" is also that for 21 files in some languages.
    counts = {name for name in named - wanted if is_plural and _COUNT.fullmatch(name)}
    yield from differences("argument", found - counts, wanted | maybe)
    if unnamed != in_order:
        yield f"its unnamed arguments must be exactly these, in this order: {' '.join(in_order) or 'none'}"
    elif (is_printf or _looks_like_printf(source)) and _adds_stray("%", reply, source):
        yield 'it has a "%" that starts no argument; write "%%" for a percent sign'
    if any(_adds_stray(brace, reply, source) for brace in "{}"):
        yield "it has a brace that belongs to no argument of the input"
    if "<" in source or "<" in reply:
        yield from _tag_faults(reply, source, may_repeat=has_choice)


def _adds_stray(sign: str, reply: str, source: str) -> bool:
    return sign in reply and sign in _ARGUMENT.sub("", reply) and sign not in _ARGUMENT.sub("", source)


def _looks_like_printf(text: str) -> bool:
    return any(re.match(r"%[^{]*[a-zA-Z@]$|%%", found[0]) for found in _ARGUMENT.finditer(text))


def _stands_in(text: str, name: str) -> bool:
    return bool(re.search(rf"{re.escape(name)}(?!\w)", text, re.ASCII))


def _without_percent_escapes(address: re.Match[str]) -> str:
    return re.sub(r"%[0-9A-Fa-f]{2}", "", address[0])


def _tag_faults(reply: str, source: str, may_repeat: bool) -> Iterator[str]:
    copy, original = _TAG.findall(reply), _TAG.findall(source)
    # Words in angle brackets, as in <none>, are never closed.
    paired = {name for closes, name, _ in copy + original if closes}

    def real(tags: list[tuple[str, str, str]]) -> Iterable[str]:
        found = [f"<{closes}{name}{ends}>" for closes, name, ends in tags if name in paired or name.isdigit()]
        return set(found) if may_repeat else found

    def is_nested(tags: list[tuple[str, str, str]]) -> bool:
        slashes = [(closes, name) for closes, name, ends in tags if name in paired and not ends]
        return not unpaired(slashes) and 2 * sum(bool(closes) for closes, _ in slashes) == len(slashes)

    yield from differences("tag", real(copy), real(original))
    if is_nested(original) and not is_nested(copy):
        yield "its tags do not open and close in pairs"
