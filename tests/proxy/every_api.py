"""One way to ask in each API that is cached, and to read the text of its reply."""

import json

from proxy import wire

APIS = ("openai", "anthropic", "responses", "gemini")


def ask(front, api, text, is_streamed, user=None, temperature=0):
    """The `user` is no part of the question."""
    if api == "gemini":
        method = "streamGenerateContent?alt=sse" if is_streamed else "generateContent"
        body = {"contents": [{"parts": [{"text": text}]}], "generationConfig": {"temperature": temperature}}
        url, key = f"{front.gemini_url}/v1/models/test-model:{method}", {"x-goog-api-key": front.token}
        labels = {"labels": {"user": user}} if user else {}
        return front.request("POST", url, {"Authorization": None, **key}, json=body | labels, timeout=60)
    fields = {"stream": is_streamed, "temperature": temperature, **({"metadata": {"user_id": user}} if user else {})}
    if api == "responses":
        body = {"model": "test-model", "input": text, **fields}
        return front.request("POST", f"{front.urls['openai']}/responses", json=body, timeout=60)
    return front.post(api, wire.question(text, **fields))


def asked(request):
    """The API, text and temperature of a request that `ask` made."""
    body = request.body
    if "contents" in body:
        return "gemini", body["contents"][0]["parts"][0]["text"], body["generationConfig"]["temperature"]
    if "input" in body:
        return "responses", body["input"], body["temperature"]
    return "anthropic" if "/messages" in request.path else "openai", request.prompt, body["temperature"]


def events(response):
    return [json.loads(line[5:]) for line in response.content.splitlines() if line.startswith(b"data: {")]


def said(api, response):
    is_streamed = "event-stream" in response.headers["content-type"]
    if api == "gemini":
        replies = events(response) if is_streamed else [response.json()]
        return "".join(part["text"] for reply in replies for part in reply["candidates"][0]["content"]["parts"])
    if api == "responses" and is_streamed:
        return "".join(event["delta"] for event in events(response) if event["type"] == "response.output_text.delta")
    return response.json()["output"][0]["content"][0]["text"] if api == "responses" else wire.text_of(response)
