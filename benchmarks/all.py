"""Every speed benchmark, one after another: python benchmarks/all.py

It needs Linux, wrk, unshare, ip, the `test` and `bench` extras, the tools of scripts/with-tools,
a package index, and an otherwise idle machine.
"""

import os
import subprocess
import sys
from pathlib import Path

from harness import installed

BENCHMARKS = [
    "hit.py",
    "peers.py",
    "api.py",
    "fanout.py",
    "scaling.py",
    "masking.py speed",
    "exec_masking.py",
    "exec_sizes.py",
    "embeddings.py",
    "rows.py",
    "gate.py",
    "compat.py",
    "remote.py",
    "install.py",
]


def main() -> None:
    with installed() as programs:
        env = {**os.environ, "MODELCACHE_BENCH_BIN": str(programs)}
        for benchmark in BENCHMARKS:
            print(f"\n## {benchmark}", flush=True)
            subprocess.run([sys.executable, *benchmark.split()], cwd=Path(__file__).parent, env=env, check=True)


if __name__ == "__main__":
    main()
