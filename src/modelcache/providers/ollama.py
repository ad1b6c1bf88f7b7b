"""Notice that Ollama has cut a prompt to fit its context, which it reports only in its own log."""

import re
from typing import Any

from modelcache.errors import CutOffError

# Tokenizers split at least between words and numbers, and put few CJK characters in one token.
_AT_LEAST_A_TOKEN = re.compile(r"[\u3040-\u9fff]{1,4}|[A-Za-z'\u00c0-\u303f\ua000-\uffff]+|[0-9]+|(?<!\S)[!-~]")


def check_prompt_was_read(body: dict[str, Any], tokens_read: int) -> None:
    text = "\n".join(message["content"] for message in body["messages"])
    fewest_tokens = _AT_LEAST_A_TOKEN.subn("", text)[1]
    if tokens_read and (fewest_tokens > tokens_read * 1.1 + 256 or _fills_a_context(tokens_read, text)):
        raise CutOffError(
            f"Ollama cut the prompt to fit its context, and read only {tokens_read:,} tokens of it; "
            "raise OLLAMA_CONTEXT_LENGTH on the server, or send less"
        )


def _fills_a_context(tokens: int, text: str) -> bool:
    """Ollama cuts to the whole context or to half of it, so 2,050, 4,095 or 4,096 tokens is a sign in itself."""
    at_the_edge = any(-1 <= tokens - 2**power <= 2 for power in range(11, 21))
    return at_the_edge and len(text.encode()) > 3 * tokens
