"""A team's script, which knows nothing of modelcache: `sdk_script.py PROVIDER KIND...` prints one result a line."""

import sys
from typing import Literal

from pydantic import BaseModel

ASK = {
    "model": "test-model",
    "max_tokens": 200,
    "messages": [{"role": "user", "content": "What is the capital of France? Answer in one short sentence."}],
}


class Place(BaseModel):
    city: Literal["Paris", "Oslo"]


def ask_openai(kinds):
    import openai

    chat = openai.OpenAI().chat.completions
    for kind in kinds:
        ask = dict(ASK)
        if "tools" in kind:
            ask["tools"] = [openai.pydantic_function_tool(Place, name="weather")]
        if "structured" in kind:
            ask["response_format"] = Place
        if "streamed" in kind:
            with chat.stream(**ask, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion()
        else:
            reply = (chat.parse if "structured" in kind else chat.create)(**ask)
        yield reply


def ask_anthropic(kinds):
    import anthropic

    messages = anthropic.Anthropic().messages
    for kind in kinds:
        ask = dict(ASK)
        if "tools" in kind:
            ask["tools"] = [{"name": "weather", "input_schema": Place.model_json_schema()}]
        if "structured" in kind:
            ask["output_format"] = Place
        if "streamed" in kind:
            with messages.stream(**ask) as stream:
                yield stream.get_final_message()
        else:
            yield (messages.parse if "structured" in kind else messages.create)(**ask)


if __name__ == "__main__":
    for result in {"openai": ask_openai, "anthropic": ask_anthropic}[sys.argv[1]](sys.argv[2:]):
        print(result.model_dump_json(warnings=False))
