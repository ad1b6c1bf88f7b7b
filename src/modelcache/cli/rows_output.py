"""Writing tables back with their answers, as a stream."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress

from modelcache.base import jsontext
from modelcache.base.contract import Schema
from modelcache.base.errors import ModelcacheError, ReplyError, UsageError
from modelcache.base.files import TEMPORARY_SUFFIX
from modelcache.cache.outcome import Outcome
from modelcache.cli import console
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


def deliverable(answer: Answer, field: str | None, goes_to_file: bool) -> Outcome:
    """Its outcome, with the value to write as the reply's, or with the reason why there is none."""
    question, outcome = answer
    if not (question and outcome.reply):
        return outcome
    try:
        value = answer.response
        if field is not None:
            if not isinstance(value, dict) or field not in value:
                raise ReplyError(f"the reply has no field {field!r}; require it in the prompt's schema")
            value = value[field]
        if goes_to_file and any(map(question.placeholders.holds_secret, jsontext.strings(value))):
            raise ReplyError(
                "the reply holds a masked secret's placeholder, so it is not written to a file; "
                'set "secrets": "restore" in the prompt to put the secret back'
            )
    except ModelcacheError as error:
        return outcome._replace(error=error, reply=outcome.reply._replace(value=None))
    return outcome._replace(reply=outcome.reply._replace(value=value))


def print_all(texts: Iterable[str], is_json: bool) -> None:
    for some in in_chunks(texts, str):
        console.print_text("".join(some), is_json=is_json)


def write_all(path: str, texts: Iterable[str]) -> None:
    """A file is replaced at once when all is written. A device or a pipe is written to."""
    target = os.path.realpath(path)
    is_file = not os.path.exists(path) or stat.S_ISREG(os.stat(path).st_mode)
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        if is_file:
            os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(temporary if is_file else path, "wb") as stream:
            if is_file and os.path.exists(target):
                shutil.copymode(target, temporary)
            stream.writelines(text.encode(errors="backslashreplace") for text in texts)
        if is_file:
            os.replace(temporary, target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)
