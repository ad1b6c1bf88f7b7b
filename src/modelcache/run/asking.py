"""Getting replies that meet their contracts: call, read, check, and ask for a repair."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from modelcache.base import jsontext
from modelcache.base.contract import is_plain_text
from modelcache.base.errors import ContractError, ModelcacheError, ReplyError, TooLongError, UnmendedError
from modelcache.base.reply import Reply
from modelcache.base.wording import option
from modelcache.cache.cache import Results
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.run.known_sizes import KnownSizes
from modelcache.run.packing import pack, unpack
from modelcache.run.question import Question
from modelcache.run.replies import read_answer
from modelcache.run.request_maker import opening_of

Questions = Mapping[int, Question]
# One try for each question, after its `rejections`. A reply has its parsed value, and is still to be checked.
Send = Callable[[Questions], Iterable[Results]]
# The same for one question, which may be a pack. It raises its failure.
Call = Callable[[Question], Reply]


def with_repairs(questions: Questions, repairs: int, send: Send) -> Iterator[Results]:
    """Yield each question's accepted reply, or its failure, as soon as that is known."""
    setback = None
    while questions:
        again: dict[int, Question] = {}
        for results in send(questions):
            ended: dict[int, Reply | ModelcacheError] = {}
            for position, result in results.items():
                question = questions[position]
                if not isinstance(result := _checked(question, result), ContractError):
                    ended[position] = result if isinstance(result, Reply) else result.after(setback)
                elif rejected(question := question._replace(rejections=(*question.rejections, result))) > repairs:
                    ended[position] = _given_up(question)
                else:
                    again[position] = question
            yield ended
        if questions := again:
            setback = ContractError(f"the model's reply broke its contract: {again[min(again)].rejections[-1]}")


def rejected(question: Question) -> int:
    """How many replies have been turned down, those that a gate repaired included."""
    return sum(1 + (error.reply.rejected if error.reply else 0) for error in question.rejections)


def with_complaints(question: Question, errors: Iterable[ContractError]) -> Question:
    """For where the rejected reply cannot be shown. In the user's turn, a note could be taken for input."""
    notes = (f"An earlier reply was rejected: {error}. Give one without that fault." for error in errors)
    return question._replace(notes=(*question.notes, *notes))


def ask_together(call: Call, sizes: KnownSizes, questions: Questions) -> Iterator[Results]:
    """One call for all of them. If that is too much, or one of them is refused, one for each half."""
    first, *others = asked = [*questions.values()]
    question, reply, failure = with_complaints(pack(asked), first.rejections[-1:] if others else ()), None, None
    try:
        with sizes.turn(asked) as is_worth_trying:
            reply = call(question) if is_worth_trying else None
    except ModelcacheError as error:
        if (
            not others
            or isinstance(error, ContractError | UnmendedError)
            or not isinstance(error, ReplyError | TooLongError)
        ):
            if others and isinstance(error, ContractError):
                error.reply = None  # It answers no one of them.
            yield dict.fromkeys(questions, error)
            return
        failure = error
    if reply:
        yield dict(zip(questions, unpack(reply, asked), strict=True))
        return
    items = list(questions.items())
    for half in (items[: len(items) // 2], items[len(items) // 2 :]):
        for results in ask_together(call, sizes, dict(half)):
            yield {n: each if isinstance(each, Reply) else each.after(failure) for n, each in results.items()}


def call_model(complete: Callable[[Request], Reply], route: Route, question: Question) -> Reply:
    reply = complete(_request(question, route))
    try:
        return reply._replace(value=read_answer(reply.value, question.contract, question.text, question.system))
    except ContractError as error:
        error.reply = reply
        raise


def _request(question: Question, route: Route) -> Request:
    """The conversation so far: the question, and each bad reply with what is wrong with it."""
    unshown = [error for error in question.rejections if not error.reply]
    request = opening_of(with_complaints(question, unshown), route).with_turn("user", question.text)
    form = "the corrected text" if is_plain_text(question.contract) else "the corrected answer"
    for error in question.rejections:
        if error.reply:
            # Providers refuse an empty turn, and some chat templates refuse two user turns in a row.
            request = request.with_turn(
                "assistant", error.reply.value if error.reply.value.strip() else "(empty reply)"
            )
            request = request.with_turn("user", f"That reply was rejected: {error}. Reply with {form} only.")
    return request


def _checked(question: Question, result: Reply | ModelcacheError) -> Reply | ModelcacheError:
    if not isinstance(result, Reply):
        return result
    try:
        reply = question.accept(result)
    except ContractError as error:
        is_text = isinstance(result.value, str) and (question.contract is None or is_plain_text(question.contract))
        error.reply = result if is_text else result._replace(value=jsontext.dumps(result.value))
        return error
    except ModelcacheError as error:  # The schema could not be applied.
        return error
    earlier = [error.reply for error in question.rejections if error.reply]
    return reply.with_cost_of(earlier)._replace(rejected=reply.rejected + rejected(question))


def _given_up(question: Question) -> ContractError:
    last, count = question.rejections[-1], rejected(question)
    error = ContractError(
        f"the model's reply broke its contract{f' {count} times' if count > 1 else ''}: {last}; "
        f"nothing was stored. Try a stronger model or more {option('repairs')}"
    )
    error.rejected, error.model = count, last.reply.model if last.reply else ""
    return error
