"""Replays real providers' recorded replies: python benchmarks/cassettes.py CHECKOUT

CHECKOUT is a checkout of pydantic/pydantic-ai, whose tests keep their exchanges as YAML. Each request goes through
`exec` twice: to a server on loopback that gives the recorded reply, and then offline. The replay must equal the
recording, or for a stream that was joined, come to the same in the provider's own SDK. It needs the `test` extra.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import anthropic
import httpx2
import openai
import yaml
from harness import heading, new_project, row
from openai.lib.streaming.chat import ChatCompletionStreamState
from proxy.fronts import Exec

from support.model_server import Response

# By API: the provider, and the end of a URL's path.
APIS = {
    "Chat Completions": ("openai", r"/chat/completions$"),
    "Responses": ("openai", r"/responses$"),
    "Messages": ("anthropic", r"/v1/messages$"),
    "generateContent": ("gemini", r"/models/[^/]+:(streamG|g)enerateContent$"),
}
# Why modelcache does not store a reply, by its own words. Any other reason is a failure.
REASONS = {
    "incomplete": "cut off|did not finish|refused|blocked|error inside|it is empty",
    "stateful": "state on the server|in the background",
    "off schema": "broke its contract",
    "private": "has a secret|e-mail address",
}
RESULTS = ("replayed", *REASONS, "failed")


class Recorded(NamedTuple):
    name: str
    api: str
    target: str
    body: dict
    reply: bytes
    is_stream: bool


def recordings(checkout):
    for path in sorted(Path(checkout, "tests").rglob("*.yaml")):
        cassette = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        for exchange in cassette.get("interactions", ()) if isinstance(cassette, dict) else ():
            request, response = exchange.get("request", {}), exchange.get("response", {})
            url = urlsplit(request.get("uri", ""))
            for api, (_, ending) in APIS.items():
                if (found := re.search(ending, url.path)) and response["status"]["code"] == 200:
                    body = request.get("parsed_body") or request["body"]
                    body = body if isinstance(body, dict) else json.loads(body)
                    reply = response["body"]["string"] if "body" in response else json.dumps(response["parsed_body"])
                    reply = reply if isinstance(reply, bytes) else reply.encode()
                    # The cassettes have this dash replaced in requests, but not where a stream repeats its request.
                    reply = reply.replace("\u2014".encode(), b"--")
                    if b"/bin/" in reply[:100]:  # An echo server's answer, for a test of bad replies.
                        continue
                    is_stream = not reply.lstrip().startswith(b"{")
                    target = found[0] + ("?alt=sse" if "alt=sse" in url.query else "")
                    yield Recorded(path.stem, api, target, body, reply, is_stream)


def send(front, number, recorded):
    # The header is part of the key, so no two recordings share an entry.
    url = {**front.urls, "gemini": front.gemini_url}[APIS[recorded.api][0]] + recorded.target
    return front.request("POST", url, {"x-recording": str(number)}, json=recorded.body, timeout=60)


def as_the_sdk_sees(api, stream):
    """What a program has once it has read a stream."""
    reply = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream)
    options = {"api_key": "none", "base_url": "http://127.0.0.1"}
    options["http_client"] = httpx2.Client(transport=httpx2.MockTransport(lambda _request: reply), trust_env=False)
    if api == "Messages":
        with anthropic.Anthropic(**options).beta.messages.stream(model="m", max_tokens=1, messages=[]) as events:
            return events.get_final_message().model_dump(exclude_none=True, warnings=False)
    if api == "Responses":
        seen = defaultdict(list)
        for event in openai.OpenAI(**options).responses.create(model="m", input="", stream=True):
            if event.type.endswith(".delta"):
                seen[event.type, event.output_index] += event.delta
            elif event.type in ("response.output_item.done", "response.completed"):
                seen[event.type].append(event.model_dump(include={"item", "response"}, warnings=False))
        return {kind: values for kind, values in seen.items() if values}
    state, notes, usage = ChatCompletionStreamState(), [], None
    for chunk in openai.OpenAI(**options).chat.completions.create(model="m", messages=[], stream=True):
        usage = chunk.usage or usage
        for choice in chunk.choices:  # The SDK's helper fails on a second list of these.
            notes += choice.delta.model_extra.pop("annotations", None) or ()
        state.handle_chunk(chunk)
    whole = state.current_completion_snapshot.model_dump(exclude_none=True, warnings=False)
    # It also joins a role that is repeated in each chunk, as it would any text.
    choices = [{**choice, "message": {**choice["message"], "role": ""}} for choice in whole["choices"]]
    return choices, whole["model"], notes, usage


def is_faithful(recorded, replay):
    if not recorded.is_stream:
        return json.loads(replay) == json.loads(recorded.reply)
    if replay == recorded.reply or recorded.api == "generateContent":
        return replay == recorded.reply
    return as_the_sdk_sees(recorded.api, replay) == as_the_sdk_sees(recorded.api, recorded.reply)


def why_not_stored(project, model, number, recorded):
    """A stream's headers leave too early to tell, so it is sent once more, alone."""
    model.default = replying(recorded)
    with Exec(project) as front:
        send(front, number, recorded)
    return front.stderr.splitlines()[0]


def replying(recorded):
    """After a reply from Ollama, `exec` also asks for the list of models."""
    response = Response(recorded.reply, headers={"Content-Type": "text/event-stream"} if recorded.is_stream else {})
    return lambda request: response if request.method == "POST" else Response({}, 404)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("--verbose", action="store_true", help="name each reply that is not stored, with the reason")
    args = parser.parse_args()
    if not (all_recorded := list(recordings(args.checkout))):
        sys.exit(f"{args.checkout}/tests has no recorded exchanges")
    counts, flags, details = (
        defaultdict(Counter),
        ("--record-sampled", "--trust-urls", "--model-version", "recorded"),
        [],
    )
    with new_project() as (project, model):
        project.env |= {"ANTHROPIC_BASE_URL": model.origin, "GOOGLE_GEMINI_BASE_URL": model.origin}
        with Exec(project, *flags) as front:
            for number, recorded in enumerate(all_recorded):
                model.default = replying(recorded)
                response = send(front, number, recorded)
                # A stream ends at its first error.
                passed = response.content
                assert passed and recorded.reply.startswith(passed), f"{recorded.name} was changed on its way"
                details.append(response.headers["x-modelcache-detail"])
        with Exec(project, *flags, "--offline") as front:
            replays = [send(front, number, recorded) for number, recorded in enumerate(all_recorded)]
        for number, (recorded, replay) in enumerate(zip(all_recorded, replays, strict=True)):
            if replay.ok:
                result, why = "replayed" if is_faithful(recorded, replay.content) else "failed", "the replay differs"
            else:
                why = why_not_stored(project, model, number, recorded) if recorded.is_stream else details[number]
                result = next((name for name, words in REASONS.items() if re.search(words, why)), "failed")
            counts[recorded.api][result] += 1
            if result == "failed" or (args.verbose and result != "replayed"):
                print(f"{result}: {recorded.name}: {why}")
    heading(f"{len(all_recorded):,} replies", *RESULTS)
    for api, count in counts.items():
        row(api, *(f"{count[result]:,}" for result in RESULTS))
    sys.exit(any(count["failed"] for count in counts.values()))


if __name__ == "__main__":
    main()
