"""From a prompt and its inputs to a masked, rendered question."""

import threading
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import chain, product
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import TemplateError, UsageError
from modelcache.base.policy import Policy, why_sampled
from modelcache.cache.key import part_digest
from modelcache.cache.outcome import VARIABLE
from modelcache.inputs.item import Value
from modelcache.masking.labels import Labels
from modelcache.masking.placeholders import SECRET, Placeholders
from modelcache.masking.secrets import SecretScanner, is_secret_variable
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question, make_question, refuse_secrets
from modelcache.run.template import ROW, JsonText, Template


class SharedVariables(NamedTuple):
    """Those that every item of a run has, masked once."""

    placeholders: Placeholders
    masked: dict[str, str]
    volatile: dict[str, str]


class QuestionMaker:
    """Masks a prompt's templates once, and then each item's inputs. Safe to share between threads."""

    def __init__(self, prompt: Prompt, policy: Policy, scanner: SecretScanner) -> None:
        self.prompt, self._scanner = prompt, scanner
        refuse_secrets(scanner, parameters=prompt.parameters, schema=prompt.schema)
        self._placeholders = Placeholders(scanner, prompt.volatile_patterns, prompt.secrets, prompt.emails)
        self.template = Template(prompt, partial(self._placeholders.mask, is_input=False))
        if prompt.same_structure and not self.template.uses("input"):
            raise UsageError(
                f"{prompt.title}: same_structure compares the reply with {{{{ input }}}}, which is not used"
            )
        self.policy = policy._replace(uncacheable=policy.uncacheable or _why_uncacheable(prompt))
        # The items of a fan-out mostly have the same text around their input, which need be scanned only once.
        self._last_clean = "", ""
        self._rendering = threading.Lock()

    def share(self, variables: Mapping[str, str]) -> SharedVariables:
        """The order in which the variables were given makes no difference."""
        shared = SharedVariables(self._placeholders.fork() if variables else self._placeholders, {}, {})
        for name, value in sorted(variables.items()):
            if self.template.uses(name) and name in self.prompt.volatile:
                shared.volatile[name] = value
            elif self.template.uses(name):
                shared.masked[name] = self._mask_variable(shared.placeholders, name, value)
        return shared

    def make_unscanned(self, shared: SharedVariables, item: str, values: Mapping[str, Value]) -> Question | None:
        """What `make` gives if the values have nothing to hide, which only an entry with its `scanned_by` proves.

        Until then it may hold a secret, so do nothing with it but look for that entry.
        """
        if self.prompt.volatile_patterns or not shared.placeholders.found_nothing:
            return None
        question = self.make(shared, item, values, scans=False)
        if not question.is_clean or question.exposed:
            return None
        # No entry can tell of this job's own secrets.
        others = [value for value in question.variables.values() if not question.text.endswith(value)]
        return None if any(map(self._scanner.find_variables, (question.system, question.text, *others))) else question

    def make(self, shared: SharedVariables, item: str, values: Mapping[str, Value], scans: bool = True) -> Question:
        placeholders, variables = shared.placeholders.fork(), dict(shared.masked)
        for name, value in values.items():
            if isinstance(value, dict):
                variables |= self._mask_row(placeholders, value)
                continue
            if not isinstance(value, str):
                texts = [text for text in values.values() if isinstance(text, str)]
                texts += [*shared.masked.values(), *self.template.system_sources, *self.template.prompt_sources]
                placeholders.labels = Labels(value, texts)
                value = placeholders.labels.text
            if self.template.uses(name):
                variables[name] = placeholders.mask(value, item or f"the {name}") if scans else value
        return self.finish(shared, item, placeholders, variables, self.prompt.same_structure, scans)

    def finish(
        self,
        shared: SharedVariables,
        item: str,
        placeholders: Placeholders,
        variables: dict[str, str],
        is_copy: bool,
        scans: bool = True,
        **fields: Any,
    ) -> Question:
        """The question for variables that are all masked."""
        exposed = self._add_volatile(variables, shared.volatile, placeholders) if shared.volatile else ()
        system, text = (self._render_masked if scans else self._render)(variables, placeholders)
        if not text or text.isspace():
            raise UsageError(f"{self.prompt.title}: the prompt is empty once rendered")
        return make_question(
            self.prompt,
            self.policy,
            placeholders,
            system,
            text,
            item=item,
            copy_of=variables.get("input", "") if is_copy else "",
            origin=partial(self._origin, variables),
            variables=variables,
            exposed=exposed,
            is_clean=placeholders.found_nothing and not self.prompt.volatile_patterns,
            **fields,
        )

    def _origin(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {
            "system": part_digest(self.template.system_sources),
            "prompt": part_digest(self.template.prompt_sources),
            **{VARIABLE + name: part_digest(value) for name, value in sorted(variables.items())},
        }

    def _mask_variable(self, placeholders: Placeholders, name: str, value: str) -> str:
        if is_secret_variable(name, value):
            return placeholders.hide(value, SECRET, "variable", f"the variable {name}")
        return placeholders.mask(value, f"the variable {name}")

    def _mask_row(self, placeholders: Placeholders, row: Mapping[str, Any]) -> dict[str, str]:
        """Only the fields that the template reads: a secret in another must not shift their placeholders."""
        masked = {"row": ""}
        for name in row if self.row_fields is None else sorted(self.row_fields & row.keys()):
            if placeholders.mask(name, "a field's name") != name:
                raise UsageError("the name of a field holds a secret or an address; is the header row missing?")
            is_text = isinstance(value := row[name], str)
            text = self._mask_variable(placeholders, name, value if is_text else jsontext.dumps(value))
            masked[ROW + name] = text if is_text else JsonText(text)
        return masked

    @cached_property
    def row_fields(self) -> set[str] | None:
        return self.template.fields("row")

    def _render_masked(self, variables: dict[str, str], placeholders: Placeholders) -> tuple[str, str]:
        """Render, and mask what only rendering has made: `password={{ x }}` makes a secret of any value."""
        system, text = self._render(variables, placeholders)
        parts = system, _before_last_variable(text, variables)
        if parts == self._last_clean or not (found := [*chain(*map(placeholders.find_rendered, parts))]):
            if not placeholders.sends_email:  # The next item must find that address too.
                self._last_clean = parts
            return system, text
        secrets = [value for value, group in found if group == SECRET]
        for name, value in variables.items():
            if (bare := value.strip()) in secrets:  # Then it is a secret wherever else the template prints it.
                hidden = placeholders.hide(bare, SECRET, "variable", f"the variable {name}")
                variables[name] = value.replace(bare, hidden)
        system, text = map(placeholders.mask_rendered, self._render(variables, placeholders))
        # A dry run shows the variables, and an entry keeps their digests.
        for (name, value), secret in product(variables.copy().items(), secrets):
            if secret in value or (value.strip() and value.strip().casefold() in secret.casefold()):
                hidden = placeholders.hide(secret, SECRET, "variable", f"the variable {name}")
                variables[name] = variables[name].replace(secret, hidden) if secret in value else hidden
        return system, text

    def _render(self, variables: Mapping[str, str], placeholders: Placeholders) -> tuple[str, str]:
        with self._rendering:
            return self.template.render(variables, partial(placeholders.mask, is_input=False))

    def _add_volatile(
        self, variables: dict[str, str], volatile: Mapping[str, str], placeholders: Placeholders
    ) -> tuple[str, ...]:
        """Give each volatile variable a placeholder, if that changes nothing but the places where it is printed."""
        trial, marks = placeholders.fork(), {}
        truth = self._render({**variables, **volatile}, trial)
        for name, value in volatile.items():
            marks[name] = trial.hide_variable(name, value)
            try:
                rendered = self._render({**variables, **volatile, **marks}, trial)
            except TemplateError:
                rendered = None
            if not rendered or tuple(_filled(text, marks, volatile) for text in rendered) != truth:
                del marks[name]
        exposed = tuple(name for name in volatile if name not in marks)
        variables.update({name: self._mask_variable(placeholders, name, volatile[name]) for name in exposed})
        variables.update({name: placeholders.hide_variable(name, volatile[name]) for name in marks})
        return exposed


def _filled(text: str, marks: Mapping[str, str], values: Mapping[str, str]) -> str:
    for name, mark in marks.items():
        text = text.replace(mark, values[name])
    return text


def _before_last_variable(text: str, variables: Mapping[str, str]) -> str:
    """The text without a last paragraph that is one masked variable. Most prompts end so, and that is their bulk."""
    heads = (text.removesuffix(value) for value in variables.values())
    return min((head for head in heads if not head or head.endswith("\n\n")), key=len, default=text)


def _why_uncacheable(prompt: Prompt) -> str:
    if prompt.cache is not None:
        return "" if prompt.cache else 'the prompt says "cache": false'
    sampled = why_sampled(prompt.parameters)
    return sampled and f'{sampled} ("cache": true in the prompt stores it)'
