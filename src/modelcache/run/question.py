"""One masked question, which can check a reply and put its own text back into it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from modelcache.base import contract, jsontext
from modelcache.base.contract import Schema, check_restored
from modelcache.base.digests import digest
from modelcache.base.errors import ContractError, UsageError
from modelcache.base.policy import Policy
from modelcache.base.reply import Reply
from modelcache.masking import RULES
from modelcache.masking.marks import marks_in, mistranslated_address
from modelcache.masking.placeholders import AddedValue, Placeholders
from modelcache.masking.secrets import SecretScanner
from modelcache.run.prompt import Prompt

# Neither note shows a real placeholder or label, which a model might then copy.
PLACEHOLDER_NOTE = "Marks like [volatile:...] and [secret:...] stand for hidden text. Copy one exactly if you need it."
LABEL_NOTE = "Each diff line starts with a label, {prefix} and a number. Refer to a line by its label alone."


class Question(NamedTuple):
    """Everything in it is masked. `make_question` makes one."""

    prompt: Prompt
    policy: Policy
    placeholders: Placeholders
    # The system text, the notes that follow it, and the user's turn.
    system: str
    notes: tuple[str, ...]
    text: str
    # What the model is told to meet. It may be tighter than the prompt's schema, and None accepts any reply.
    contract: Schema | None
    item: str = ""
    # What the labels of diff lines start with, when the text has any.
    label_prefix: str = ""
    # With `same_structure`, the part of the text of which the reply is a rewritten copy.
    copy_of: str = ""
    # Digests of the templates and variables behind the text, so that a miss can name them.
    origin: Callable[[], dict[str, str]] = dict
    # As the template saw them, and the volatile ones among them whose real value had to be sent.
    variables: Mapping[str, str] = {}
    exposed: tuple[str, ...] = ()
    # Whether masking has found nothing to hide in it.
    is_clean: bool = False
    # At the gate: whether its client will fill in the placeholders that the text came with, and check the result.
    is_filled_later: bool = False
    # The gate runs this in another process, since a client chooses the schema.
    check_restored: Callable[[Any, Any, Schema, Sequence[str]], None] = check_restored
    # For a piece of a document: what is said about it, where it stands, and a check that a reply can stand there.
    about: str = ""
    context: tuple[str, ...] = ()
    fit: Callable[[str], str] | None = None
    # Whether it is a message of a locale file, in which nothing that starts a line is Markdown.
    is_message: bool = False
    # Why earlier replies were turned down, oldest first.
    rejections: tuple[ContractError, ...] = ()
    # For a pack, which has none of its own: whether its items have.
    is_repair: bool = False

    @property
    def full_system(self) -> str:
        return with_notes(self.system, self.notes)

    @property
    def scanned_by(self) -> str:
        """A digest of the masking rules and the variables, if the rules found nothing there or in the rendered text.

        The key cannot stand for the variables: a template may cut them, or join them so that a secret looks like none.
        """
        if not self.is_clean:
            return ""
        described = RULES
        for name, value in sorted(self.variables.items()):
            # The key has the text, so a length is enough for the value that ends it, which is mostly the large one.
            described += f" {name}={len(value) if self.text.endswith(value) else digest(value)}"
        return digest(described)[:16]

    def accept(self, reply: Reply) -> Reply:
        """A live reply as it is to be stored, or ContractError with what the model should repair."""
        value = reply.value
        if self.copy_of and isinstance(value, str):
            from modelcache.run.structure.chatter import unfenced

            value = unfenced(value, self.copy_of)
        if used := marks_in(jsontext.strings(value), self.label_prefix):
            texts = [self.full_system, self.text, *jsontext.strings([self.prompt.parameters, self.contract])]
            if stray := used - marks_in(texts, self.label_prefix):
                raise ContractError(f"it has {min(stray)[:100]}, which is not a placeholder or label of the request")
        if address := mistranslated_address(jsontext.strings(value), self.text):
            raise ContractError(f"it has changed the placeholder {address}, which must be copied exactly")
        if self.contract is not None:
            if self.contract is not self.prompt.schema:
                contract.check_value(value, self.contract)
            self._check_schema(value, self.placeholders.restore(value))
        self._check_structure(reply := reply._replace(value=value))
        return reply._replace(copy_of=self.copy_of and _source_digest(self.copy_of), scanned_by=self.scanned_by)

    def recheck(self, reply: Reply) -> None:
        """Check a stored reply, which met the contract with another run's values in its placeholders."""
        if self.contract is not None and (self.placeholders.labels or not self.placeholders.is_empty):
            restored = self.placeholders.restore(reply.value)
            # That run may have filled in a placeholder that this one leaves standing, such as a secret's.
            is_unproven = not self.is_filled_later and marks_in(jsontext.strings(restored))
            if is_unproven or not contract.surely_still_meets(reply.value, restored, self.prompt.schema):
                self._check_schema(reply.value, restored)
        self._check_structure(reply)

    def check_foreign(self, reply: Reply) -> None:
        """Check a stored reply that anyone may have written."""
        contract.check_schema(self.prompt.schema, self.prompt.name)
        if isinstance(reply.value, str) and not reply.value.strip():
            raise ContractError("it is empty")
        if self.accept(reply._replace(copy_of="")).value != reply.value:
            raise ContractError("it is inside a code fence")

    def own_findings(self) -> list[dict[str, str]]:
        """In a review, a finding for each added line of which the model cannot see all. These are never stored."""
        if not ((added := self.placeholders.added_values) and self.prompt.is_review):
            return []
        gravest = {value.label: value for value in sorted(added, key=lambda value: (value.is_sure, value.is_secret))}
        return [_own_finding(gravest[label]) for label in dict.fromkeys(value.label for value in added)]

    def _check_schema(self, value: Any, restored: Any) -> None:
        unfilled = sorted(marks_in(jsontext.strings(restored), self.label_prefix)) if self.is_filled_later else []
        self.check_restored(value, restored, self.prompt.schema, unfilled)

    def _check_structure(self, reply: Reply) -> None:
        """It is not in the key, so that a prompt can take it up and keep the answers that pass."""
        if self.copy_of and reply.copy_of != _source_digest(self.copy_of):
            from modelcache.run.structure.comparison import check_message, check_structure

            (check_message if self.is_message else check_structure)(reply.value, self.copy_of)
        if self.fit:
            self._check_fit(self.fit, self.placeholders.restore(reply.value))

    def _check_fit(self, fit: Callable[[str], str], restored: str) -> None:
        try:
            fit(restored)
        except ContractError:
            if self.placeholders.is_empty:
                raise
            # The complaint goes to the model, and may quote what was masked.
            raise ContractError("it cannot stand in the input's place; keep the markup as it is") from None


def make_question(
    prompt: Prompt, policy: Policy, placeholders: Placeholders, system: str, text: str, **fields: Any
) -> Question:
    """Add the notes and the policy that follow from what `placeholders` has hidden in the two texts."""
    notes: tuple[str, ...] = ()
    if labels := placeholders.labels:
        notes, fields["label_prefix"] = (LABEL_NOTE.format(prefix=labels.prefix),), labels.prefix
        if prompt.is_review:  # A finding must point at a label, and a provider that enforces schemas can see to that.
            fields["contract"] = contract.findings_contract(pattern=f"^{labels.prefix}[0-9]{{1,9}}$")
    if placeholders.has_marks and PLACEHOLDER_NOTE not in system:
        notes += (PLACEHOLDER_NOTE,)
    if placeholders.sends_email and not policy.uncacheable:
        policy = policy._replace(uncacheable="an e-mail address is sent as it is, so the reply is not stored")
    return Question(prompt, policy, placeholders, system, notes, text, fields.pop("contract", prompt.schema), **fields)


def with_notes(system: str, notes: Sequence[str]) -> str:
    return "\n\n".join(filter(None, (system, *notes))) if notes else system


def refuse_secrets(scanner: SecretScanner, **parts: Any) -> None:
    """For the parts of a request in which a placeholder would change the meaning."""
    for name, value in parts.items():
        for _, _, kind in scanner.find(jsontext.dumps(value)):
            raise UsageError(f"there is a secret ({kind}) in the {name}, which must be sent as written; remove it")


def _source_digest(text: str) -> str:
    return digest(text)[:16]


def _own_finding(value: AddedValue) -> dict[str, str]:
    if value.is_sure:
        message = f"This line adds a secret ({value.kind}). Take it out, and revoke it if it is in use."
    elif value.is_secret:
        message = f"A value on this line may be a secret ({value.kind}), so it was hidden and not reviewed."
    else:
        message = f"A value on this line ({value.kind}) was hidden from the model, and so not reviewed."
    return {"location": value.label, "severity": "major" if value.is_sure else "info", "message": message}
