"""The CPU time and peak memory of `exec` for a miss and a hit, by API and size: python benchmarks/exec_sizes.py

The prompt is this project's own source, with an address to mask. It needs Linux.
"""

import time
from pathlib import Path

from harness import REPOSITORY, heading, new_project, row
from proxy.every_api import APIS, ask
from proxy.fronts import Exec
from proxy.wire import saying

SOURCE = "".join(path.read_text() for path in sorted((REPOSITORY / "src/modelcache/cache").rglob("*.py"))) * 20


def measure(project, api, size, verdict):
    with Exec(project) as front:
        pid, samples = front.process.pid, []
        clock = ~pid << 3 | 2  # As clock_getcpuclockid gives it.
        for number in range(4):
            started = time.clock_gettime(clock)
            response = ask(front, api, f"{number} dana@corp.com {SOURCE[:size]}", is_streamed=False)
            samples.append(time.clock_gettime(clock) - started)
            assert response.headers["x-modelcache"] == verdict
        peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return f"{min(samples) * 1000:.1f}", f"{int(peak) / 1000:.0f}"


def main():
    with new_project() as (project, model):
        project.env |= {"ANTHROPIC_BASE_URL": model.origin, "GOOGLE_GEMINI_BASE_URL": model.origin}
        project.env |= {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        model.default = saying("Done.")
        heading("API", "KB", "Miss, ms", "MB", "Hit, ms", "MB")
        for api in APIS:
            for size in (1000, 100_000, 1_000_000):
                miss, hit = (measure(project, api, size, verdict) for verdict in ("miss", "hit"))
                row(api, f"{size // 1000:,}", *miss, *hit)


if __name__ == "__main__":
    main()
