"""Takes a provider's reply apart into one Reply for each input, and puts such Replies together again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from modelcache.base import jsontext
from modelcache.base.errors import ContractError
from modelcache.base.jsontext import Json, dig, text_at, without
from modelcache.base.reply import Reply
from modelcache.base.units import plural
from modelcache.protocols import fields
from modelcache.protocols.apis.streams import placed_texts
from modelcache.protocols.embeddings import vectors
from modelcache.protocols.embeddings.api import EmbeddingApi

# A reply's texts that are kept. Any other might repeat an input.
_NAMES = ("object", "id", "provider", "model", "modelVersion")
_LONGEST_NAME, _MAX_COUNTS = 200, 20


def take_apart(api: EmbeddingApi, inputs: Sequence[Any], data: bytes | bytearray, seconds: float) -> list[Reply]:
    """Raises ContractError unless each input has a sound vector."""
    try:
        reply = jsontext.loads(vectors.with_lists_as_text(data, api.vector_field))
        if not isinstance(reply, dict) or reply.get("error"):
            raise ValueError("it is an error, or no JSON object")
        if len(items := api.items(reply)) != len(inputs):
            raise ValueError(f"it has {plural(len(items), 'vector')} for {plural(len(inputs), 'input')}")
        packed = [vectors.pack(item.get(api.vector_field), asked_base64=api.wants_base64) for item in items]
        lengths = {(api.dimensions(given), vector["dimensions"]) for given, vector in zip(inputs, packed, strict=True)}
        if len(dict(lengths)) != len(lengths):
            raise ValueError("its vectors differ in length")
    except ValueError as error:
        raise ContractError(f"the reply is unusable: {str(error)[:200]}") from None
    names = {name: text_at(reply, name)[:_LONGEST_NAME] for name in _NAMES if text_at(reply, name)}
    weights = [max(_weight(each), 1) for each in inputs]
    shares = {name: _shares(total, weights) for name, total in _counts(reply.get(api.usage_field)).items()}
    replies = []
    for position, (item, vector) in enumerate(zip(items, packed, strict=True)):
        usage = {name: each[position] for name, each in shares.items()}
        beside = {name: value for name, value in without(item, api.vector_field).items() if not any(_texts(value))}
        value = {"vector": vector, "beside": beside, "names": names, "usage": usage}
        replies.append(Reply(value, names.get(api.version_field, ""), _tokens(api, usage), 0, seconds / len(inputs)))
    return replies


def tokens_in(api: EmbeddingApi, data: bytes | bytearray) -> int:
    """Those of a reply that is not taken apart."""
    try:
        return _tokens(
            api, _counts(dig(jsontext.loads(vectors.with_lists_as_text(data, api.vector_field)), api.usage_field))
        )
    except ValueError:
        return 0


def put_together(api: EmbeddingApi, values: Sequence[Json], order: Sequence[int]) -> bytes:
    """The reply to a request whose inputs are answered by `values[position]` for each position in `order`."""
    # A server that knows no base64 sends lists whatever it is asked, and its clients have learnt to live with that.
    as_base64 = api.wants_base64 and not any(value["vector"].get("never_base64") for value in values)
    written = [(vectors.as_base64 if as_base64 else vectors.as_list)(value["vector"]) for value in values]
    usage: Counter[str] = Counter()
    for position in order:
        usage.update(values[position]["usage"])
    rest = {**values[0]["names"], **({api.usage_field: dict(usage)} if usage else {})}
    return b"".join(api.reply_pieces(((values[position]["beside"], written[position]) for position in order), rest))


def length_of(reply: Reply) -> Any:
    return reply.value["vector"]["dimensions"]


def check_servable(api: EmbeddingApi, reply: Reply) -> None:
    if not isinstance(vector := dig(reply.value, "vector"), dict):
        raise ContractError("it is no vector")
    if api.wants_base64 and vector.get("rounded"):
        raise ContractError("its numbers came rounded, and base64 has more digits")


def check_foreign(api: EmbeddingApi, reply: Reply) -> None:
    """For an entry that anyone may have written."""
    check_servable(api, reply)
    value = reply.value
    try:
        vectors.check(value["vector"])
        is_sound = (
            value["usage"] == _counts(value["usage"])
            and all(name in _NAMES and isinstance(text, str) for name, text in value["names"].items())
            and value["names"].get(api.version_field, "") in (reply.model, reply.model.rpartition("@")[0] or None)
            and api.vector_field not in value["beside"].keys()  # noqa: SIM118
            and not any(_texts(value["beside"]))
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise ContractError("it is no vector")


def _tokens(api: EmbeddingApi, usage: dict[str, int]) -> int:
    return usage.get(api.tokens_field, usage.get("total_tokens", 0))


def _counts(usage: Any) -> dict[str, int]:
    names = [name for name in usage if type(usage[name]) is int] if isinstance(usage, dict) else []
    return {name[:_LONGEST_NAME]: fields.token_sum(usage, name) for name in names[:_MAX_COUNTS]}


def _weight(given: Any) -> int:
    """What an input's share of the tokens goes by. For a list of tokens it is exact."""
    if isinstance(given, list):
        return len(given)
    return sum(len(text.encode()) for text in _texts(given.get("content") if isinstance(given, dict) else given))


def _shares(total: int, weights: Sequence[int]) -> list[int]:
    """Rounding the running sum, and not each share, makes them add up to `total`."""
    whole = sum(weights)
    marks = ((total * reached + whole // 2) // whole for reached in accumulate(weights, initial=0))
    return [end - start for start, end in pairwise(marks)]


def _texts(value: Any) -> Iterator[str]:
    """The strings among the values, at any depth."""
    return (text for _, text in placed_texts(value, ()))
