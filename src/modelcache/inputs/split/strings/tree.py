"""Which strings of a JSON or YAML file are messages, and what each is about."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from modelcache.inputs.split.document import Edit
from modelcache.inputs.split.strings import arguments, icu
from modelcache.inputs.split.strings.catalog import Catalog, Slot, invalid, quoted
from modelcache.inputs.split.strings.languages import Language, language_named

Keys = tuple[str | int, ...]

_PLURAL_KEY = re.compile(rf"(?s)(|.*_)({'|'.join(icu.CATEGORIES)})")
# Chrome's extensions and FormatJS wrap each message in an object.
_WRAPPED = ("message", "defaultMessage")
_BESIDE_A_MESSAGE = ("description", "placeholders", "meaning", "id")
_NO_CODE = (
    'the copy must name its language here; give lang as a code, such as pt-BR, or end it with one: "Deutsch (de)"'
)


class Leaf(NamedTuple):
    keys: Keys
    slot: Slot
    # Where its key stands, with any quotes.
    key_span: tuple[int, int]
    # What goes between it and a further member of its mapping.
    separator: str
    comment: str = ""


class Tree(NamedTuple):
    leaves: list[Leaf]
    # The keys of the outermost mappings, and where they stand.
    roots: list[tuple[str, int, int]]


def catalog_of(tree: Tree, text: str, path: str) -> Catalog:
    catalog = Catalog(text, path)
    # A copy has another language's code there.
    skipped = 1 if _is_under_language(tree) else 0
    values = {leaf.keys[skipped:]: leaf.slot.value for leaf in tree.leaves}
    is_wrapped = _is_wrapped(values)
    plurals = _plurals(tree)
    for leaf in tree.leaves:
        keys, slot = leaf.keys[skipped:], leaf.slot
        if _is_metadata(keys) or (is_wrapped and keys[1] not in _WRAPPED):
            continue
        # Without positions, a new element of a list leaves the questions for the others as they are.
        label = ".".join(key for key in (keys[:1] if is_wrapped else keys) if isinstance(key, str))
        about = [f"key {label}" if label and label != slot.source else ""]
        if (form := _plural_form(leaf.keys)) and form[0] in plurals:
            about.append(f'plural form "{form[1]}"')
            slot = slot._replace(is_plural=True)
        if arguments.POLYGLOT_SEPARATOR in slot.source:
            about.append("plural forms, of which the copy has as many as its language needs")
        about.append(values.get((keys[0] if is_wrapped else f"@{keys[0]}", "description"), ""))
        name = ".".join(str(key).replace("\\", "\\/").replace(".", "\\.") for key in keys)
        catalog.add(slot, name, about, (leaf.comment,) if leaf.comment else ())
    return catalog


def edits_for(language: Language, tree: Tree, text: str, path: str) -> Iterator[Edit]:
    """Name the language where the file names one, and add the plural forms that it needs."""

    def code_at(position: int) -> str:
        if not language.code:  # A program would take the copy for the source's language.
            raise invalid(path, text, position, _NO_CODE)
        return language.code

    # A lone key such as "hr" may be a topic.
    if _is_under_language(tree) and language_named(tree.roots[0][0]).base in ("en", *re.split(r"[\W_]", path)):
        for _, start, end in tree.roots:
            # YAML 1.1 reads a bare `no` as false.
            is_quoted = code_at(start) == "no" or text[start] in "\"'"
            yield start, end, f'"{language.code}"' if is_quoted else language.code
    for leaf in tree.leaves:
        if leaf.keys == ("@@locale",):
            yield leaf.slot.start, leaf.slot.end, leaf.slot.write(code_at(leaf.slot.start).replace("-", "_"))
    for forms in _plurals(tree).values():
        other = forms["other"]
        if "one" in forms and _lacks_arguments(one := forms["one"].slot, other.slot) and language.has_wide_singular:
            yield one.start, one.end, one.write(other.slot.value)
        start, end = other.key_span
        before, found, after = text[start:end].rpartition("other")
        for category in language.categories:
            if found and category not in forms:
                member = f"{before}{category}{after}: {quoted(other.slot.value)}"
                yield start, start, member + other.separator


def _lacks_arguments(one: Slot, other: Slot) -> bool:
    """As in "One file", which will not do for 21."""
    return arguments.arguments(one.value) < arguments.arguments(other.value)


def _is_under_language(tree: Tree) -> bool:
    """As in Rails, where all stands under `en`."""
    names = {name for name, _, _ in tree.roots}
    if len(names) != 1 or any(len(leaf.keys) < 2 or isinstance(leaf.keys[1], int) for leaf in tree.leaves):
        return False
    language = language_named(name := names.pop())
    return language.code == name and name not in ("ui", "db") and bool(language.rule or len(language.base) == 2)


def _is_metadata(keys: Keys) -> bool:
    """ARB has @@locale, and an object under @name for each message."""
    first = str(keys[0])
    return first.startswith("@@") or first == "$schema" or (first.startswith("@") and len(keys) > 1)


def _is_wrapped(values: dict[Keys, str]) -> bool:
    wrappers = {keys[0] for keys in values if len(keys) == 2 and keys[1] in _WRAPPED}
    return all(
        keys[0] in wrappers and len(keys) > 1 and (keys[1] in _WRAPPED or keys[1] in _BESIDE_A_MESSAGE)
        for keys in values
    )


def _plural_form(keys: Keys) -> tuple[Keys, str] | None:
    """The message and the category, for `files.one` as in Rails or `files_one` as in i18next."""
    last = keys[-1]
    found = isinstance(last, str) and last.endswith(icu.CATEGORIES) and _PLURAL_KEY.fullmatch(last)
    return ((*keys[:-1], found[1]), found[2]) if found else None


def _plurals(tree: Tree) -> dict[Keys, dict[str, Leaf]]:
    """A lone `other` is the last entry of some menu."""
    groups: dict[Keys, dict[str, Leaf]] = defaultdict(dict)
    for leaf in tree.leaves:
        if form := _plural_form(leaf.keys):
            groups[form[0]][form[1]] = leaf
    return {message: forms for message, forms in groups.items() if "other" in forms and len(forms) > 1}
