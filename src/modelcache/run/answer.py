"""What a run gives for one item."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.base.errors import ModelcacheError, ReplyError
from modelcache.cache.outcome import Outcome
from modelcache.run.question import Question


class Answer(NamedTuple):
    """The properties are the Python API's. The rest is for modelcache's own use."""

    # None for an item that could not be read or rendered, and once the reply has been restored for pickling.
    question: Question | None
    outcome: Outcome

    def __repr__(self) -> str:
        return f"<Answer {self.item or self.key!r}: {'hit' if self.hit else self.error or self.reason}>"

    def __reduce__(self) -> tuple[Any, ...]:
        reply = self.outcome.reply
        return Answer, (None, self.outcome._replace(reply=reply and reply._replace(value=self.response)))

    def refuse_secret_in(self, text: str) -> None:
        """For text of the response that goes into a file, where a placeholder would pass for the real value."""
        if self.question and self.question.placeholders.holds_secret(text):
            raise ReplyError(
                "the reply holds a masked secret's placeholder, so it is not written to a file; "
                'set "secrets": "restore" in the prompt to put the secret back'
            )

    @property
    def item(self) -> str:
        return self.outcome.item

    @property
    def hit(self) -> bool:
        return self.outcome.hit

    @property
    def key(self) -> str | None:
        return self.outcome.key or None

    @property
    def model(self) -> str | None:
        """The route that answered, where several were listed."""
        return self.outcome.route or None

    @property
    def reason(self) -> str | None:
        """Why it missed, in one word; None on a hit."""
        return self.outcome.miss.reason if self.outcome.miss else None

    @property
    def detail(self) -> str:
        """The same for people, or the age of a hit."""
        return self.outcome.detail

    @property
    def error(self) -> ModelcacheError | None:
        return self.outcome.error

    @property
    def response(self) -> Any:
        """A new copy of the reply, with this run's values put back: text, or JSON data. It may raise `error`."""
        if self.error or not self.outcome.reply:
            raise self.error or ModelcacheError("the question has not been asked")
        value = jsontext.map_strings(self.outcome.reply.value, str)
        if self.question and (own := self.question.own_findings()):
            value["findings"][:0] = own
        return self.question.placeholders.restore(value) if self.question else value


def routes_of(answers: Iterable[Answer]) -> str:
    """For an item that was answered in parts: the routes that did, as a list of models is written."""
    return ",".join(dict.fromkeys(answer.model for answer in answers if answer.model))
