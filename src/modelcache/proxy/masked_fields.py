"""Which parts of any provider's requests and replies are text, a tool's own data, or not to be touched."""

from collections.abc import Iterator
from typing import Any

from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json, text_at
from modelcache.base.wording import option
from modelcache.masking.span import compiled

# Fields with tools and schemas in them, which a model reads too.
SHAPES = (
    *("tools", "functions", "response_format", "text", "output_config", "output_format"),
    *("generationConfig", "generation_config"),
)
# What a model reads, in the order in which a conversation grows. Other fields, such as an MCP server's token, are for
# the provider to use.
READ = (
    *("system", "instructions", "systemInstruction", "system_instruction", *SHAPES),
    *("chat_template_kwargs", "documents", "prompt", "messages", "input", "contents", "content"),
    *("requests", "generateContentRequest", "suffix", "prediction"),
)
# In these the client chooses the names, so none of them means that its value is not read, or is fetched.
NAMED_VALUES = ("variables", "env", "chat_template_kwargs", "documents")
# Thoughts and summaries are signed or encrypted, and a provider refuses one that comes back changed. So the client
# gets them with their placeholders, and they pass as they are in the next turn.
_SEALED_TYPES = ("thinking", "redacted_thinking", "reasoning", "response.reasoning", "compaction", "web_search")
TOOL_DATA = ("input", "args", "response")
_JSON_START = r'\s*(?:```json\s*)?(?:\{|\[\s*["{\[])'
_BASE64_FIELDS = ("data", "url", "file_data", "result", "image", "blob")
_BASE64 = r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{200,}+=*"
# A string of a JSON text. The last one may lack its end, so that a search never starts again inside it.
JSON_STRING = r'(?s)"[^"\\]*+(?:\\.[^"\\]*+)*("?)'


class UnmaskableError(UsageError):
    """The request may give a secret away, and so is not sent."""

    def __init__(self, why: str, remedy: str) -> None:
        super().__init__(f"{why}; {remedy}, or {option('send_secrets')} would send it as it is")


def is_sealed(block: Json) -> bool:
    return text_at(block, "type").startswith(_SEALED_TYPES) or block.get("thought") is True


def unsealed_texts(value: Any) -> Iterator[str]:
    """The strings of a reply, but for the model's thoughts."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from unsealed_texts(item)
    elif isinstance(value, dict) and not is_sealed(value):
        yield from unsealed_texts([item for name, item in value.items() if not name.startswith("reasoning")])


def is_tool_data(block: Json, field: str) -> bool:
    """Whether the field holds a tool's arguments or result, in which no name has a meaning for the provider."""
    return field in TOOL_DATA and "name" in block and isinstance(block[field], dict)


def is_link(name: str, value: Any) -> bool:
    return isinstance(value, str) and "://" in value[:20] and name.lower().endswith(("url", "uri", "file_data"))


def is_base64(name: str, text: str) -> bool:
    """In enough base64, any short pattern turns up by chance."""
    return name in _BASE64_FIELDS and bool(compiled(_BASE64).fullmatch(text))


def is_json_text(text: str) -> bool:
    """Whether the model is writing JSON: a tool's arguments, or a structured answer."""
    return bool(compiled(_JSON_START).match(text))


def ends_inside_string(text: str) -> bool:
    return is_json_text(text) and compiled(JSON_STRING).findall(text)[-1:] == [""]
