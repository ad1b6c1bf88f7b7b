"""A scripted provider of embeddings, whose vectors follow from the input alone."""

import json
import random
import struct
from base64 import b64encode
from hashlib import sha1

from support.model_server import Response


def vector(given, dimensions=None, version="v1"):
    """float32 numbers, written with nine digits."""
    draw = random.Random(json.dumps([given, version], sort_keys=True))
    return [float(f"{value:.9g}") for value in as_float32([draw.gauss(0, 0.05) for _ in range(dimensions or 8)])]


def vocabulary(folder):
    """Writes a small one where tiktoken keeps cl100k_base: each byte, then `us` and `use`. Gives its variable."""
    pieces = [*(bytes([byte]) for byte in range(256)), b"us", b"use"]
    lines = (b"%s %d\n" % (b64encode(piece), rank) for rank, piece in enumerate(pieces))
    name = sha1(b"https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken").hexdigest()
    (folder / name).write_bytes(b"".join(lines))
    return {"TIKTOKEN_CACHE_DIR": str(folder)}


def packed(numbers):
    return struct.pack(f"<{len(numbers)}f", *numbers)


def as_float32(numbers):
    return list(struct.unpack(f"<{len(numbers)}f", packed(numbers)))


def in_base64(numbers):
    return b64encode(packed(numbers)).decode()


def inputs_of(request):
    body = request.body
    if "input" not in body:
        return body.get("requests", [body])
    return [body["input"]] if isinstance(body["input"], str) or isinstance(body["input"][0], int) else body["input"]


def embedding(version="v1", dimensions=None, change=lambda reply: None):
    """Answers both protocols. OpenAI's items come last first. `change` may spoil the reply."""

    def respond(request):
        body, inputs = request.body, inputs_of(request)
        if "input" in body:
            write = in_base64 if body.get("encoding_format") == "base64" else list
            vectors = [write(vector(each, body.get("dimensions", dimensions), version)) for each in inputs]
            data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)]
            tokens = sum(len(each.split() if isinstance(each, str) else each) for each in inputs)
            usage = {"prompt_tokens": tokens, "total_tokens": tokens}
            reply = {"object": "list", "data": data[::-1], "model": version, "usage": usage}
        else:
            items = [{"values": vector(each["content"], each.get("outputDimensionality"))} for each in inputs]
            reply = {"embeddings": items} if "requests" in body else {"embedding": items[0]}
            reply["usageMetadata"] = {"promptTokenCount": 7 * len(items)}
        change(reply)
        return Response(reply, headers={"x-request-id": "req-1"})

    return respond
