"""What masking adds to a request under `exec`, in CPU time: python benchmarks/exec_masking.py

The turns of the conversation are this project's own source files.
"""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle

from harness import REPOSITORY, heading, row

from modelcache.masking.patterns import parse_pattern
from modelcache.masking.secrets import SecretScanner
from modelcache.proxy.http_reply import EVENT_STREAM, HttpReply
from modelcache.proxy.masker import Masker
from support.fake_secrets import noise

PRIVATE = f"\nOwner: dana.reyes@corp.com\nDeploy with glpat-{noise(20)}"
EVENTS = 1000


def conversation(size: int, ending: str) -> dict:
    files, turns = cycle(sorted((REPOSITORY / "src/modelcache/cache").rglob("*.py"))), []
    while size > 0:
        text = next(files).read_text()[:size]
        turns += [{"role": "assistant", "content": "Reading it."}, {"role": "user", "content": text}]
        size -= len(text)
    turns[1]["content"] += ending
    return {"model": "any", "messages": turns}


def fastest(work: Callable[[], object]) -> str:
    samples = []
    for _ in range(7):
        started = time.process_time()
        work()
        samples.append(time.process_time() - started)
    return f"{min(samples) * 1000:,.2f} ms"


def main() -> None:
    scanner = SecretScanner(os.environ)
    plain, volatile = Masker(scanner), Masker(scanner, [parse_pattern(name, "") for name in ("date", "paths")])
    heading("Request", "Nothing to mask", "A secret and an address", "Also `date` and `paths`")
    for size in (1000, 100_000, 1_000_000):
        cases = (plain, ""), (plain, PRIVATE), (volatile, PRIVATE)
        row(f"{size // 1000:,} KB", *(fastest(partial(masker.mask, conversation(size, end))) for masker, end in cases))
    event = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': ' word'}}]})}\n\n".encode()
    stream = HttpReply(200, {"content-type": EVENT_STREAM}, event * EVENTS)
    print(f"\nRestoring {EVENTS:,} events: {fastest(partial(plain.mask(conversation(1000, PRIVATE)).reply, stream))}")


if __name__ == "__main__":
    main()
