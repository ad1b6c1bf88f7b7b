"""Run the release-notes prompt twice on a sample. Started by scripts/demo, at the root of the checkout."""

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from platformdirs import user_cache_path

SAMPLE = Path("scripts/lib/sample-changes.txt")
COMMAND = ["modelcache", "run", "prompts/release-notes/v1.json", "--input", str(SAMPLE), "--field", "answer"]
# A gate would remember the last demo, and a max-age of 0 would forget the first run.
CACHE_SETTINGS = {"GATE_URL": "", "CACHE_MAX_AGE_HOURS": "24"}


@contextmanager
def local_model(scratch: Path) -> Iterator[dict[str, str]]:
    """Serve the small model on loopback from this process, and give the variables that lead modelcache to it."""
    # Not installed when the user brings a model.
    import small_model
    import xllamacpp

    key = secrets.token_hex()
    folder = Path(os.environ.get("MODELCACHE_DEMO_DIR") or user_cache_path("modelcache-demo"))
    params = xllamacpp.CommonParams()
    params.model.path = str(small_model.fetch(folder))
    params.model_alias = {small_model.NAME}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.n_ctx = 2048
    params.n_parallel = 1
    params.sampling.temp = 0  # A model this small rambles when it samples.
    params.verbosity = 1  # errors only
    server = xllamacpp.Server(params)
    print(f"Serving {small_model.NAME} at {server.listening_address} until the demo ends.")
    no_settings = scratch / "config.toml"
    no_settings.touch()
    # The user's own key, headers and proxy are for their provider, not for this server.
    yield {
        "MODELCACHE_MODEL": f"openai/{small_model.NAME}",
        "MODELCACHE_CONFIG": str(no_settings),
        "OPENAI_BASE_URL": f"{server.listening_address}/v1",
        "OPENAI_API_KEY": key,
        "no_proxy": "127.0.0.1",
    }
    del server  # This stops it.


def ask(title: str, variables: dict[str, str]) -> None:
    print(f"\n{title}\n$ {shlex.join(COMMAND)}", flush=True)
    started = time.perf_counter()
    if code := subprocess.call(COMMAND, env={**os.environ, **variables}):
        sys.exit(code)
    print(f"({time.perf_counter() - started:.2f} s)")


def main() -> None:
    # The cache starts empty, so that every demo begins with a miss.
    with tempfile.TemporaryDirectory(prefix="modelcache-demo-") as scratch:
        model = nullcontext({}) if os.environ.get("MODELCACHE_MODEL") else local_model(Path(scratch))
        with model as route:
            variables = {**route, **CACHE_SETTINGS, "MODELCACHE_DIR": str(Path(scratch, "cache"))}
            print(f"\nThe changes:\n{SAMPLE.read_text(encoding='utf-8')}", end="")
            ask("First run", variables)
            ask("Second run, same question", variables)
    print("\nTo go on by yourself: . .venv/bin/activate && modelcache --help")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
