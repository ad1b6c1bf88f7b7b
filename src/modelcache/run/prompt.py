"""The prompt file: finding it, and checking each field."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from modelcache.base import contract, jsontext, readers
from modelcache.base.contract import Schema, is_plain_text
from modelcache.base.errors import UsageError, did_you_mean
from modelcache.base.files import path_from_root, read_text
from modelcache.base.units import parse_duration
from modelcache.base.wording import option
from modelcache.inputs.split import MODES, mode_by_extension
from modelcache.masking.patterns import parse_pattern

BUILTIN = "builtin:"
TEXT_SUFFIXES = (".md", ".txt", ".j2")


class Prompt(NamedTuple):
    # How the prompt is known from run to run, wherever the checkout is.
    name: str
    # Both are None for --prompt TEXT.
    path: str | None
    folder: str | None
    prompt: str
    system: str = ""
    description: str = ""
    model: str | None = None
    model_version: str | None = None
    keep_across_versions: bool = False
    parameters: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    schema: Schema = contract.ANSWER
    same_structure: bool = False
    translates: bool = False
    split: str = "none"
    schema_version: str = "v1"
    max_age: float | None = None
    cache: bool | None = None
    volatile: Sequence[str] = ()
    volatile_patterns: Sequence[tuple[str, str]] = ()
    secrets: str = "mask"
    emails: str = "mask"
    exclude: Sequence[str] = ()
    # The file that `schema` was read from, if it has one.
    schema_path: str | None = None
    # No file sets this. None leaves it to the route.
    structured_output: str | None = None

    @property
    def title(self) -> str:
        """The name for messages."""
        return self.name if self.path else option("the template")

    @property
    def is_review(self) -> bool:
        return self.schema is contract.FINDINGS

    def split_mode(self, path: str) -> str:
        """How a file is split. `auto` takes no mode that does not suit this prompt."""
        if self.split != "auto":
            return self.split
        if (mode := mode_by_extension(path)) == "rows":
            return "none" if self.same_structure else mode
        return mode if is_plain_text(self.schema) else "none"


def inline_prompt(text: str) -> Prompt:
    return Prompt("--prompt", None, None, text, schema=contract.PLAIN_TEXT)


def load_prompt(reference: str) -> Prompt:
    """`reference` is a path or `builtin:NAME`."""
    name = prompt_name(reference)
    path = builtin_path(reference.removeprefix(BUILTIN)) if reference.startswith(BUILTIN) else reference
    folder = os.path.dirname(os.path.abspath(path))
    suffix = os.path.splitext(path)[1].lower()
    if suffix in TEXT_SUFFIXES:
        return Prompt(name, path, folder, read_text(path).rstrip("\n"), schema=contract.PLAIN_TEXT)
    if suffix != ".json":
        raise UsageError(
            f"{reference[:200]!r} is not a prompt file: give a .json, .md, .txt or .j2 file, "
            f"builtin:NAME, or {option('template')}"
        )
    fields = readers.read_fields(_read_object(path), FIELDS, reference)
    fields.pop("$schema", None)
    if "prompt" not in fields:
        raise UsageError(f'{reference}: the field "prompt" is missing')
    if isinstance(schema := fields.get("schema"), str) and schema.startswith(BUILTIN):
        fields["schema"] = _builtin_schema(schema, reference)
    elif isinstance(schema, str):
        fields["schema"] = _read_object(path_inside(folder, schema, f"{reference}: schema"))
        fields["schema_path"] = os.path.join(folder, schema)
    if fields.get("translates"):
        fields["same_structure"] = True
    if fields.get("same_structure") and not is_plain_text(fields.setdefault("schema", contract.PLAIN_TEXT)):
        raise UsageError(f'{reference}: same_structure is for a plain-text reply; set "schema" to {{"type": "string"}}')
    return Prompt(name, path, folder, **fields)


def prompt_name(reference: str) -> str:
    return reference if reference.startswith(BUILTIN) else path_from_root(reference or ".")


def builtin_folder() -> str:
    package = os.path.dirname(os.path.dirname(__file__))
    folder = os.path.join(package, "prompts")
    if not os.path.isdir(folder):  # An editable install runs from the checkout, where they are beside src/.
        folder = os.path.join(os.path.dirname(os.path.dirname(package)), "prompts")
    return folder


def builtin_path(name: str) -> str:
    folder = builtin_folder()
    names = [entry.name for entry in os.scandir(folder) if entry.is_dir()]
    if name not in names:
        raise UsageError(f"there is no prompt {BUILTIN}{name}; {did_you_mean(name, names)}")
    return os.path.join(folder, name, "v1.json")


def path_inside(folder: str | None, name: str, source: str) -> str:
    """A prompt file is data from a repository, so it may read only its own folder, by no link or `..`."""
    if folder is None:
        raise UsageError(f"{source} has no folder to read {name!r} from; put the prompt in a file")
    folder = os.path.realpath(folder)
    path = "" if "\0" in name else os.path.realpath(os.path.join(folder, name))
    if not path.startswith(os.path.join(folder, "")) or ".git" in path[len(folder) :].lower().split(os.sep):
        raise UsageError(f"{source}: {name!r} is outside the prompt's folder; move it there")
    return path


def _read_object(path: str) -> dict[str, Any]:
    try:
        value = jsontext.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise UsageError(f"{path} must hold a JSON object")
    return value


def _builtin_schema(name: str, source: str) -> Schema:
    if name != "builtin:findings":
        raise UsageError(f"{source}: there is no schema {name}; the built-in one is builtin:findings")
    return contract.FINDINGS


_strings = readers.expecting(
    "a list of strings", lambda value: isinstance(value, list) and all(isinstance(item, str) for item in value)
)


def _template(value: Any, source: str) -> str:
    lines = [value] if isinstance(value, str) else value
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise UsageError(f"{source} must be a string or a list of lines")
    return "\n".join(lines)


def _patterns(value: Any, source: str) -> list[tuple[str, str]]:
    return [_pattern(item, source) for item in (value if isinstance(value, list) else [None])]


def _pattern(value: Any, source: str) -> tuple[str, str]:
    match value:
        case str() if "=" not in value:
            return parse_pattern(value, source)
        case {"name": str(name), "regex": str(regex)} if len(value) == 2 and "=" not in name:
            return parse_pattern(f"{name}={regex}", source)
    raise UsageError(f'{source} must be a list of pattern names and {{"name": ..., "regex": ...}} objects')


_any_text = readers.expecting("a string", lambda value: isinstance(value, str))

FIELDS: dict[str, readers.Reader] = {
    "$schema": _any_text,
    "description": _any_text,
    "prompt": _template,
    "system": _template,
    "model": readers.text,
    "model_version": readers.text,
    "keep_across_versions": readers.boolean,
    "parameters": readers.table,
    "schema": readers.expecting("a JSON Schema object or the path of one", lambda v: isinstance(v, dict | str)),
    "same_structure": readers.boolean,
    "translates": readers.boolean,
    "split": readers.one_of(*MODES),
    "schema_version": readers.text,
    "max_age": parse_duration,
    "cache": readers.boolean,
    "volatile": _strings,
    "volatile_patterns": _patterns,
    "secrets": readers.one_of("mask", "restore", "fail"),
    "emails": readers.one_of("mask", "send"),
    "exclude": _strings,
}
