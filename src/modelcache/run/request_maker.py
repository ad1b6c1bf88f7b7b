"""From a question to its request, with its key."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from modelcache.base.errors import UsageError
from modelcache.cache.key import (
    canonical_text,
    keyed_fields,
    keys_by_prompt,
    part_digest,
    part_value,
    route_id,
    route_parts,
)
from modelcache.protocols.request import Request, body_with_turn, open_request
from modelcache.protocols.route import Route
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question

# A system text may differ from item to item.
_MAX_OPENINGS = 64


class RequestMaker:
    """For one prompt on one route. `scope` is what else bears on every answer without being sent."""

    def __init__(self, prompt: Prompt, route: Route, scope: Mapping[str, Any]) -> None:
        self.prompt, self.route = prompt, route
        self._context = {"schema_version": prompt.schema_version, "model_version": prompt.model_version, **scope}
        self._route_parts = route_parts(route, route.model)
        self._route_id = route_id(self._route_parts)
        # All of a request but the user's turn, worked out once for the many questions that differ in nothing else.
        self._openings: dict[tuple[str, ...], tuple[Request, Callable[[str], str]]] = {}

    def request(self, question: Question) -> Request:
        variant = question.label_prefix, question.system, *question.notes
        opening, key_for = self._openings.get(variant) or self._open(variant, question)
        return Request(
            *opening[:3],
            body_with_turn(opening, "user", question.text),
            opening.context,
            key_for(question.text),
            self._route_id,
            partial(self._parts, question),
            question.policy,
            self.prompt.name,
            question.item,
            question.recheck,
            question.check_foreign,
        )

    def canonical_text(self, question: Question) -> str:
        return canonical_text(self.request(question))

    def _open(self, variant: tuple[str, ...], question: Question) -> tuple[Request, Callable[[str], str]]:
        request = opening_of(question, self.route)._replace(context={**self._context, "contract": question.contract})
        if len(self._openings) >= _MAX_OPENINGS:
            self._openings = {}
        return self._openings.setdefault(variant, (request, keys_by_prompt(request)))

    def _parts(self, question: Question) -> dict[str, str]:
        parameters = keyed_fields(self.route, self.prompt.parameters)
        return {
            **self._route_parts,
            **{name: str(value) for name, value in self._context.items() if value is not None},
            "contract": part_digest(question.contract),
            "structured_output": self.prompt.structured_output or self.route.structured_output,
            "system": part_digest(question.full_system),
            "prompt": part_digest(question.text),
            **{f"parameters.{name}": part_value(value) for name, value in sorted(parameters.items())},
            **question.origin(),
        }


def opening_of(question: Question, route: Route) -> Request:
    """The question's request without the user's turn, and with no key."""
    prompt = question.prompt
    try:
        return open_request(route, question.full_system, prompt.parameters, question.contract, prompt.structured_output)
    except (TypeError, AttributeError, LookupError):
        # An older dialect leaves the keywords of newer ones unchecked.
        raise UsageError("the schema is not valid: a keyword has the wrong type; remove $schema to see which") from None
