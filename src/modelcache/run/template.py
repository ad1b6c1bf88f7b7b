"""A prompt's templates and what they include, rendered in a sandbox with bounded work."""

import os
import re
import weakref
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import partial

import minijinja

from modelcache.base import jsontext
from modelcache.base.errors import TemplateError, UsageError
from modelcache.base.files import read_text
from modelcache.base.wording import option
from modelcache.run.prompt import Prompt, path_inside

# The engine charges a step for an instruction, and for each 64 bytes or so that it builds. A template gets this many,
# and one more for every two characters of its variables: enough to loop over their lines, in bounded time and memory.
BASE_STEPS = 500_000

_TAG = r"(?s)\{#.*?#\}|\{%[-+]?\s*raw\b.*?endraw\s*[-+]?%\}|(\{\{.*?\}\}|\{%.*?%\})"
_NAME = r""""[^"]*"|'[^']*'|[.|]\s*\w+|(\w+)"""
_READS_A_FILE = r"""\{%[-+]?\s*(?:include|extends|import|from)\s*(?:(["'])([^"']*)\1\s*(?=[-+]?%\}|\w+\s))?"""
_FIELD = r"""(?:\.(\w++)(?!\s*\()|\[\s*(?:"([^"\\]*)"|'([^'\\]*)')\s*\])"""
# No file can have such a name, so an include cannot reach the prompt's own two templates.
_SYSTEM, _PROMPT = "/system", "/prompt"

Mask = Callable[[str, str], str]
# Each field of a row is a variable of its own, with this before its name.
ROW = "row."


class JsonText(str):
    """A row's field that is no text, which the template gets as the data that this spells."""


class Template:
    """`mask` is given each source text with its name, since a prompt can hold a secret just as an input can."""

    def __init__(self, prompt: Prompt, mask: Mask) -> None:
        self._prompt = prompt
        self._mask = mask
        self._engine = minijinja.Environment(
            # The garbage collector cannot see into the engine, so a circle through it would never be freed.
            loader=partial(Template._load, weakref.proxy(self)),
            undefined_behavior="strict",
            auto_escape_callback=lambda _name: False,
        )
        self._sources = {_SYSTEM: mask(prompt.system, prompt.title), _PROMPT: mask(prompt.prompt, prompt.title)}
        # Whether some include computes its file's name, so that not every variable in use can be known.
        self.is_open = False
        self.variables: set[str] = set()
        self.included_files: list[str] = []
        self.system_sources = self._inspect(_SYSTEM, set())
        self.prompt_sources = self._inspect(_PROMPT, set())
        # Most system texts have no tag, and need be rendered only once.
        has_tags = any(start in self._sources[_SYSTEM] for start in ("{{", "{%"))
        self._fixed_system = None if has_tags else self._engine.render_template(_SYSTEM)

    def uses(self, variable: str) -> bool:
        return self.is_open or variable in self.variables

    def fields(self, variable: str) -> set[str] | None:
        """The fields of a variable that the template reads, or None if it may read any."""
        tags = " ".join(re.findall(_TAG, "".join([*self.system_sources, *self.prompt_sources])))
        uses = [match[match.lastindex or 0] for match in re.finditer(rf"\b{variable}\b{_FIELD}?", tags)]
        return None if self.is_open or variable in uses else set(uses)

    @property
    def files(self) -> list[str]:
        """Every file that the prompt has read, or has looked for."""
        return [*filter(None, (self._prompt.path, self._prompt.schema_path)), *self.included_files]

    def target(self, source: str, names: Sequence[str], filled: Container[str] = ()) -> str:
        """The variable that an input fills: the first of its names that the template uses."""
        name = next(filter(self.variables.__contains__, names), names[0])
        if not self.uses(name):
            wanted = " or ".join(f"{{{{ {name} }}}}" for name in names)
            raise UsageError(
                f"{self._prompt.title} never uses {wanted}, so {source} would be ignored; add it to the prompt"
            )
        if name in filled:
            raise UsageError(f"{{{{ {name} }}}} is filled already, so {source} cannot fill it; give only one")
        return name

    def render(self, variables: Mapping[str, str], mask: Mask) -> tuple[str, str]:
        """The system text and the prompt. `mask` is for the files that only rendering reveals."""
        if self.is_open:
            self._mask = mask
            self._engine.clear_templates()
        self._engine.fuel = BASE_STEPS + sum(map(len, variables.values())) // 2
        try:
            render = self._engine.render_template
            values = _nested(variables) if "row" in variables else variables
            system = render(_SYSTEM, **values) if self._fixed_system is None else self._fixed_system
            return system, render(_PROMPT, **values)
        except minijinja.TemplateError as error:
            raise self._explain(error, variables) from None

    def _load(self, name: str) -> str | None:
        if name in self._sources:
            return self._sources[name]
        path = path_inside(self._prompt.folder, name, self._prompt.title)
        # By its name, since a link may lead elsewhere tomorrow.
        if (named := os.path.join(self._prompt.folder or "", name)) not in self.included_files:
            self.included_files.append(named)
        return self._mask(read_text(path), name) if os.path.exists(path) else None

    def _inspect(self, name: str, seen: set[str]) -> list[str]:
        """The source of a template and of all that it includes, noting their variables on the way."""
        if name in seen or (source := self._load(name)) is None:
            return []
        seen.add(name)
        self._sources[name] = source
        try:
            self.variables |= self._engine.undeclared_variables_in_template(name)
        except minijinja.TemplateError as error:
            raise self._explain(error, {}) from None
        if "[" in source or "{%" in source:
            # The engine's analysis overlooks some uses, such as input[:100]. This errs on the side of "used".
            self.variables.update(re.findall(_NAME, " ".join(re.findall(_TAG, source))))
        included = [match[2] for match in re.finditer(_READS_A_FILE, source)] if "{%" in source else []
        self.is_open |= None in included
        return [source, *(text for other in included if other for text in self._inspect(other, seen))]

    def _explain(self, error: minijinja.TemplateError, variables: Mapping[str, str]) -> TemplateError:
        place = f"{self._prompt.title}: {(error.name or _PROMPT).removeprefix('/')}, line {error.line}"
        if error.kind == "OutOfFuel":
            return TemplateError(
                f"{place}: the template does more than the limit of {self._engine.fuel:,} steps of work"
            )
        # An error inside an include is only in the full description.
        undefined = re.search(r"`(\w+)` is undefined", str(error))
        if undefined and (name := undefined[1]) not in variables:
            return TemplateError(f"{place}: the variable {name!r} has no value; give {option(f'variables.{name}')}")
        return TemplateError(f"{place}: {error.message.partition(' (in ')[0]}")


def _nested(variables: Mapping[str, str]) -> Mapping[str, object]:
    fields = {name.removeprefix(ROW): _data(value) for name, value in variables.items() if name.startswith(ROW)}
    return {**variables, "row": fields} if fields else variables


def _data(value: str) -> object:
    with suppress(ValueError):  # A masked number is text now.
        return jsontext.loads(value) if isinstance(value, JsonText) else value
    return value
