"""Writing tables back with their answers, as a stream."""

from collections.abc import Iterable

from modelcache.base import jsontext
from modelcache.base.contract import Schema
from modelcache.base.errors import ModelcacheError
from modelcache.cache.outcome import Outcome
from modelcache.cli import console
from modelcache.cli.output import deliverable
from modelcache.cli.rows_spool import in_chunks
from modelcache.inputs.split.rows_table import RESPONSE
from modelcache.run.answer import Answer

# With one of these, a reply may have fields that `properties` does not name.
_OPENS_AN_OBJECT = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


def reply_columns(contract: Schema, field: str | None) -> list[str] | str:
    """The fields that each get a column, or the name of one column for all that is delivered."""
    names = contract.get("properties")
    is_closed = contract.get("type", "object") == "object" and not any(map(contract.get, _OPENS_AN_OBJECT))
    return list(names) if field is None and is_closed and isinstance(names, dict) and names else field or RESPONSE


def as_written(answer: Answer, field: str | None, goes_to_file: bool) -> Outcome:
    """Its outcome, with the value to write as the reply's, or with the reason why there is none."""
    question, outcome = answer
    if not (question and outcome.reply):
        return outcome
    try:
        value = deliverable(answer, field, goes_to_file=False)
        for text in jsontext.strings(value) if goes_to_file else ():
            answer.refuse_secret_in(text)
    except ModelcacheError as error:
        return outcome._replace(error=error, reply=outcome.reply._replace(value=None))
    return outcome._replace(reply=outcome.reply._replace(value=value))


def print_all(texts: Iterable[str], is_json: bool) -> None:
    for some in in_chunks(texts, str):
        console.print_text("".join(some), is_json=is_json)
