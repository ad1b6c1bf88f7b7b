"""What caching embeddings costs: python benchmarks/embeddings.py

A batch of token lists goes through `exec` and the gate twice, to a server on loopback. The times are the CPU seconds
of modelcache's own process, which this reads from /proc, so it needs Linux.
"""

import json
import os
from contextlib import ExitStack
from pathlib import Path

from harness import heading, new_project, row
from proxy.embedder import in_base64, vector, vocabulary
from proxy.fronts import Exec, open_gate

from support.model_server import Response

SIZES = ((100, 1536), (1000, 1536), (1000, 3072), (2048, 1536), (2048, 3072))
TOKENS = 140


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def provider_reply(inputs, dimensions, encoding):
    numbers = [vector(seed, dimensions) for seed in range(10)]
    written = [json.dumps(in_base64(each) if encoding == "base64" else each) for each in numbers]
    items = ",".join(f'{{"index":{at},"embedding":{written[at % 10]}}}' for at in range(inputs))
    return Response(f'{{"model":"m","usage":{{"prompt_tokens":{inputs * TOKENS}}},"data":[{items}]}}'.encode())


def measure(open_front, inputs, dimensions, encoding):
    """The cold and the warm time, and the bytes of an entry."""
    with new_project() as (project, model), ExitStack() as stack:
        project.env |= vocabulary(project.home)
        front = stack.enter_context(open_front(project))
        process = front.process if isinstance(front, Exec) else front.server.process

        def timed(batch):
            body, before = {"model": "test-model", "input": batch, "encoding_format": encoding}, cpu_seconds(process)
            reply = front.request("POST", front.urls["openai"] + "/embeddings", json=body, timeout=600)
            reply.raise_for_status()
            return f"{cpu_seconds(process) - before:.2f}", reply.content

        model.script(provider_reply(1, dimensions, encoding), provider_reply(inputs, dimensions, encoding))
        timed("to load the modules")
        batch = [list((f"text number {number}. " * TOKENS).encode()[:TOKENS]) for number in range(inputs)]
        (cold, first), (warm, second) = timed(batch), timed(batch)
        if first != second or model.calls != 2:
            raise SystemExit("the second request was no faithful hit")
        return cold, warm, max(map(len, front.stored()))


def main():
    heading("Inputs", "Dimensions", "Encoding", "`exec`, cold", "warm", "Gate, cold", "warm", "Bytes an entry")
    for encoding in ("base64", "float"):
        for inputs, dimensions in SIZES:
            under_exec, at_gate = (measure(each, inputs, dimensions, encoding) for each in (Exec, open_gate))
            row(f"{inputs:,}", f"{dimensions:,}", encoding, *under_exec[:2], *at_gate[:2], f"{under_exec[2]:,}")


if __name__ == "__main__":
    main()
