"""The prompts that a client has loaded, each for as long as none of its files changes."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import UsageError
from modelcache.base.files import stamp
from modelcache.base.policy import Policy
from modelcache.base.settings import Settings
from modelcache.base.wording import option
from modelcache.masking.secrets import SecretScanner, is_secret_variable
from modelcache.run.context import MAX_PROMPTS
from modelcache.run.prompt import inline_prompt, load_prompt
from modelcache.run.question_maker import QuestionMaker


class PromptChoice(NamedTuple):
    """A prompt's file or inline template, and what one run adds to it."""

    path: str | None
    template: str | None
    volatile: tuple[str, ...] = ()
    split: str | None = None
    volatile_patterns: tuple[tuple[str, str], ...] = ()


class Makers:
    """`options` are the client's."""

    def __init__(self, settings: Settings, options: Mapping[str, Any], policy: Policy) -> None:
        self._settings, self._options, self._policy = settings, options, policy
        # Each with its files, and the stamps that they had before it was made.
        self._known: dict[object, tuple[QuestionMaker, list[str], dict[str, object]]] = {}

    def get(self, choice: PromptChoice, variables: Mapping[str, str], parameters: Any) -> QuestionMaker:
        # A variable that holds a secret is masked wherever else its value stands, the templates included.
        secrets = {f"_{key}": text for key, text in variables.items() if "@" in text or is_secret_variable(key, text)}
        try:
            sent = jsontext.dumps(parameters).encode() if parameters else b"{}"
            name = os.getcwd(), choice, sent, *secrets.items()
            known, files, earlier = self._known.get(name, (None, [], {}))
            # Taken before the prompt is read, so that an edit in between cannot go unnoticed.
            stamps = {file: stamp(file) for file in files}
            if known and stamps == earlier:
                return known
            parameters = jsontext.loads(sent.decode())
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"parameters must be JSON data: {error}") from None
        maker = self._make(choice, secrets, parameters)
        if len(self._known) >= MAX_PROMPTS:
            self._known = {}
        self._known[name] = maker, maker.template.files, stamps
        return maker

    def _make(self, choice: PromptChoice, secrets: Mapping[str, str], parameters: Any) -> QuestionMaker:
        if (choice.path is None) == (choice.template is None):
            raise UsageError(f"give one prompt: a file, builtin:NAME or {option('template')}")
        settings, options = self._settings, self._options
        prompt = inline_prompt(choice.template or "") if choice.path is None else load_prompt(choice.path)
        prompt = prompt._replace(
            parameters={**prompt.parameters, **parameters},
            volatile=[*prompt.volatile, *choice.volatile],
            volatile_patterns=[*dict.fromkeys([*prompt.volatile_patterns, *choice.volatile_patterns])],
            split=choice.split or prompt.split,
            model=settings.model(options.get("model") or prompt.model),
            model_version=options.get("model_version", prompt.model_version),
            structured_output=options.get("structured_output"),
        )
        max_age = settings.max_age(options.get("max_age"), prompt.max_age)
        policy = self._policy._replace(max_age=max_age, keep_across_versions=prompt.keep_across_versions)
        return QuestionMaker(prompt, policy, SecretScanner({**settings.env, **secrets, **settings.route_keys()}))
