"""A gettext file, in which each msgstr is filled from its msgid."""

import gettext
import re
from collections.abc import Iterator

from modelcache.inputs.split.document import Edit, edited
from modelcache.inputs.split.strings import arguments
from modelcache.inputs.split.strings.catalog import Catalog, Slot, invalid
from modelcache.inputs.split.strings.languages import Language, language_named
from modelcache.inputs.split.strings.po_syntax import Entry, entries, po_string

_RULE = re.compile(r"nplurals *+= *+([1-9]) *+; *+plural *+=([^;]++)")
_PRINTF_FLAGS = {f"{name}-format" for name in ("c", "objc", "python", "php", "perl", "javascript", "ruby", "awk")}
_NUMBERS = (*range(200), 1000, 1_000_000)
_EXAMPLES = 5
_NO_RULE = (
    "this message has plural forms, and neither the header nor the language says how many to write; "
    "name the language by its code, or translate a PO file that msginit made for it"
)


def as_it_is(text: str, path: str) -> Catalog:
    """Every message, translated or not."""
    catalog = Catalog(text, path)
    found = list(entries(text, path))
    forms = _forms(_header(found).get("Plural-Forms", ""))
    for entry in found:
        _add(catalog, entry, _sources(entry, forms or [[1], [0, 2]]), forms)
    return catalog


def to_translate(text: str, path: str, language: Language) -> Catalog:
    """The messages that lack a translation, in a text that is a valid catalog whichever of them get one."""
    found = list(entries(text, path))
    header = _header(found)
    own = language_named(header.get("Language", "").partition("@")[0])
    is_foreign = bool(own.code and language.code) and own.base != language.base
    if is_foreign and own.base != "en" and (first := next(filter(_is_translated, found), None)):
        problem = f"the file has translations into {own.code}, not {language.code}; translate its template instead"
        raise invalid(path, text, first.translations[0].start, problem)
    new_header = _completed(header, language if is_foreign or not own.code else own, is_foreign)
    forms = _forms(new_header.get("Plural-Forms", ""))
    edits = [*_header_edits(found, header, new_header)]
    wanted: list[list[str]] = []
    for entry in (entry for entry in found if not entry.is_header):
        if "msgid_plural" in entry.fields and not forms:
            raise invalid(path, text, entry.fields["msgid"].start, _NO_RULE)
        # An English catalog has the words to translate, where a msgid may be only a name.
        sources = _sources(entry, forms, from_msgstr=is_foreign and _is_translated(entry))
        kept = [field.value for field in entry.translations] if _is_translated(entry) and not is_foreign else []
        kept = (kept + [""] * len(sources))[: len(sources)]
        wanted.append(["" if old else source for old, source in zip(kept, sources, strict=True)])
        if not all(kept):
            edits += _reset(entry, kept, sources, is_foreign)
    catalog = Catalog(edited(text, edits), path)
    messages = (entry for entry in (entries(catalog.text, path) if edits else found) if not entry.is_header)
    for entry, sources in zip(messages, wanted, strict=True):
        _add(catalog, entry, sources, forms)
    return catalog


def _add(catalog: Catalog, entry: Entry, sources: list[str], forms: list[list[int]]) -> None:
    context = entry.value("msgctxt")
    parts = [context, entry.value("msgid")] if "msgctxt" in entry.fields else [entry.value("msgid")]
    name = "|".join(part.replace("\\", "\\/").replace("|", "\\|") for part in parts)
    about = [context and f"context {context}", " ".join(entry.comment_lines("#."))]
    notes, is_printf = tuple(entry.comment_lines("# ")), not _PRINTF_FLAGS.isdisjoint(entry.flags)
    for index, (field, source) in enumerate(zip(entry.translations, sources, strict=False)):
        slot = Slot(field.start, field.end, source, field.value, po_string, is_printf=is_printf)
        if "msgid_plural" in entry.fields:
            numbers = ", ".join(map(str, forms[index][:_EXAMPLES])) if index < len(forms) else ""
            catalog.add(slot, f"{name}\\[{index}]", [f"plural form for {numbers or 'fractions'}", *about], notes)
        else:
            catalog.add(slot, name, about, notes)


def _is_translated(entry: Entry) -> bool:
    return not entry.is_header and any(field.value for field in entry.translations) and "fuzzy" not in entry.flags


def _sources(entry: Entry, forms: list[list[int]], from_msgstr: bool = False) -> list[str]:
    """What each msgstr translates."""
    one, many = entry.value("msgid"), entry.value("msgid_plural")
    if from_msgstr:
        one, many = entry.translations[0].value or one, entry.translations[-1].value or many
    if "msgid_plural" not in entry.fields:
        return [one]
    # "One file" will not do for a form that also serves 21.
    shows_number = len(forms) > 1 and arguments.arguments(one) == arguments.arguments(many)
    return [one if numbers == [1] or (1 in numbers and shows_number) else many for numbers in forms]


def _reset(entry: Entry, kept: list[str], sources: list[str], is_foreign: bool) -> Iterator[Edit]:
    """An empty msgstr shows the msgid. An empty plural form would show nothing, so it has the source's words."""
    old = [field.value for field in entry.translations]
    is_plural = "msgid_plural" in entry.fields
    is_filled = is_plural or (is_foreign and _is_translated(entry))
    new = [own or (source if is_filled else "") for own, source in zip(kept, sources, strict=True)]
    if "fuzzy" in entry.flags:
        # Gettext does not use such a guess. It stays as a note, for the model and for people.
        guesses = [f"# Fuzzy before: {' '.join(value.split())}\n" for value in dict.fromkeys(old) if value.strip()]
        start = entry.start + len(entry.comments) - len(entry.comments.lstrip())
        yield start, entry.start + len(entry.comments), "".join(guesses) + _without_fuzzy(entry.comments.lstrip())
    if new != old:
        fields = (f"msgstr{f'[{i}]' if is_plural else ''} {po_string(value)}" for i, value in enumerate(new))
        yield entry.translations[0].keyword_start, entry.translations[-1].end, "\n".join(fields)


def _without_fuzzy(comments: str) -> str:
    comments = re.sub(
        r"(?m)^#,.*", lambda line: re.sub(r", *+fuzzy\b", "", line[0]).removesuffix("#") or "#|", comments
    )
    return re.sub(r"(?m)^#\|.*\n", "", comments)


def _header(found: list[Entry]) -> dict[str, str]:
    lines = next((entry.value("msgstr") for entry in found if entry.is_header), "").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines) if name}


def _completed(header: dict[str, str], language: Language, is_foreign: bool) -> dict[str, str]:
    """The header without the placeholders that gettext's readers stumble over."""
    new = dict(header)
    if "utf-8" not in new.get("Content-Type", "").lower():
        new["Content-Type"] = "text/plain; charset=UTF-8"
    # A template may state the rule of its own language, which is not the translation's.
    is_new_language = is_foreign or bool(language.code and not language_named(header.get("Language", "")).code)
    if is_new_language:
        new["Language"] = language.code.replace("-", "_")
    if is_foreign or (is_new_language and language.rule) or not _forms(new.get("Plural-Forms", "")):
        if language.rule:
            new["Plural-Forms"] = f"nplurals={len(language.categories)}; plural=({language.rule});"
        else:
            new.pop("Plural-Forms", None)
    return new


def _header_edits(found: list[Entry], old: dict[str, str], new: dict[str, str]) -> Iterator[Edit]:
    string = po_string("".join(f"{name}: {value}\n" for name, value in new.items()))
    if not (header := next((entry for entry in found if entry.is_header), None)):
        if found:
            yield 0, 0, f'msgid ""\nmsgstr {string}\n\n'
        return
    if "fuzzy" in header.flags:
        yield header.start, header.start + len(header.comments), _without_fuzzy(header.comments)
    if new != old:
        yield header.translations[0].start, header.translations[0].end, string


def _forms(plural_forms: str) -> list[list[int]]:
    """The numbers that each form serves, or nothing if there is no valid rule."""
    if not (rule := _RULE.search(plural_forms)):
        return []
    forms: list[list[int]] = [[] for _ in range(int(rule[1]))]
    try:
        form_of = gettext.c2py(rule[2].strip())
        for number in _NUMBERS:
            forms[form_of(number)].append(number)
    except (ValueError, IndexError, ZeroDivisionError):
        return []
    return forms
