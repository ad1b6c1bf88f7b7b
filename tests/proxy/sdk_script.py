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


def ask_responses(kinds):
    import openai

    responses = openai.OpenAI().responses
    for kind in kinds:
        ask = {"model": ASK["model"], "input": ASK["messages"], "max_output_tokens": 3 if "short" in kind else 200}
        if "tools" in kind:
            ask["tools"] = [{"type": "function", "name": "weather", "parameters": Place.model_json_schema()}]
        if "structured" in kind:
            ask["text_format"] = Place
        if "events" in kind:  # The helper below needs fields that llama.cpp does not send.
            *_, last = responses.create(**ask, stream=True)
            yield last.response
        elif "streamed" in kind:
            with responses.stream(**ask) as stream:
                yield stream.get_final_response()
        else:
            yield (responses.parse if "structured" in kind else responses.create)(**ask)


def ask_gemini(kinds):
    from google import genai

    client = genai.Client()
    for kind in kinds:
        config = {}
        if "tools" in kind:
            declaration = {"name": "weather", "parameters_json_schema": Place.model_json_schema()}
            config["tools"] = [{"function_declarations": [declaration]}]
        if "structured" in kind:
            config |= {"response_mime_type": "application/json", "response_schema": Place}
        chat, text = client.chats.create(model=ASK["model"], config=config), ASK["messages"][0]["content"]
        replies = list(chat.send_message_stream(text)) if "streamed" in kind else [chat.send_message(text)]
        parts = [part for reply in replies for part in reply.candidates[0].content.parts]
        yield genai.types.Content(parts=[genai.types.Part(text="".join(part.text or "" for part in parts)), *parts])


if __name__ == "__main__":
    for result in globals()[f"ask_{sys.argv[1]}"](sys.argv[2:]):
        print(result.model_dump_json(warnings=False))
