"""Ollama behind Chat Completions, where it cuts a prompt that does not fit and says nothing."""

import re

from modelcache.base.errors import ReplyError
from modelcache.base.jsontext import Json, list_at, text_at
from modelcache.protocols import fields

_DEFAULT_CONTEXT, _CONTEXT_STEP = 4096, 512
# Tokenizers first cut a text into about these pieces, and no token spans two.
_PIECE = r"[^\w\n]?[^\W\d]+|\d+|[^\w\s]+"


def check_prompt_was_whole(body: Json, tokens: int) -> None:
    """`tokens` is the count of prompt tokens in the reply to `body`, which may be 0.

    Ollama drops the oldest turns that do not fit, and cuts the last one so that it just fills the context.
    """
    turns = (turn for turn in list_at(body, "messages") if isinstance(turn, dict))
    texts = (text_at(turn, "content") or fields.text_of_blocks(list_at(turn, "content")) for turn in turns)
    fewest = 0.9 * sum(len(re.findall(_PIECE, text)) for text in texts)
    if tokens and (tokens < fewest or tokens % _CONTEXT_STEP == 0):
        raise ReplyError(f"Ollama seems to have cut the prompt to {tokens:,} tokens; raise its OLLAMA_CONTEXT_LENGTH")
    if not tokens and fewest > _DEFAULT_CONTEXT:
        raise ReplyError("Ollama may have cut so long a prompt, which only stream_options.include_usage would show")
