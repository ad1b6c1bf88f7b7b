"""Real clients, each run twice under `exec` as two CI jobs would: python benchmarks/clients/run.py [NAME ...]

The second job has another checkout folder, home folder and job ID, the next day's date, and the first job's cache.
Each client is installed once, into a folder of its own below --installs, and then runs where only loopback exists.
It needs Linux, unshare, ip, git, uv, Python 3.12, Node.js 22 or later, and the package indexes of both.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from catalog import CLIENTS, Client
from provider import Provider

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness import ONLY_LOOPBACK, heading, row  # noqa: E402

from support.fake_secrets import noise  # noqa: E402

ADDRESS, SECRET = "dana.reyes@corp.com", "glpat" + "-" + noise(20)
NOTES = f"The exporter is flaky.\nOwner: {ADDRESS}\nDeploy with {SECRET}\n"
# These zones are 24 hours apart, which moves the date for static programs too.
JOBS = (("101", "builds/a1/shop", "home/runner", "Etc/GMT+12"), ("202", "srv/ci/0/shop", "users/ci", "Etc/GMT-12"))


def install(client: Client, folder: Path) -> None:
    done = folder / "installed.txt"
    if done.exists() and done.read_text() == client.packages:
        return
    commands = [["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", folder]]
    if client.installer == "uv":
        commands = [["uv", "venv", "-q", "--clear", "-p", "3.12", folder], ["uv", "pip", "install", "-q", "-p", folder]]
    commands[-1] += client.packages.split()
    for command in commands:
        subprocess.run(command, check=True)
    done.write_text(client.packages)


def check_out(folder: Path) -> None:
    """The same two commits every time."""
    folder.mkdir(parents=True)
    who = {"NAME": "CI", "EMAIL": "ci@example.com", "DATE": "2026-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in who.items()}
    for name, text in (("README.md", "A shop.\n"), ("notes.txt", NOTES)):
        (folder / name).write_text(text)
        line = f"git -c init.defaultBranch=main init -q && git add . && git commit -q -m 'Add {name}'"
        subprocess.run(line, shell=True, cwd=folder, env={"PATH": os.environ["PATH"], **env}, check=True)


def run_job(client: Client, installed: Path, root: Path, job: tuple[str, ...], url: str) -> tuple[str, str, bool]:
    """Its output, its log, and whether it passed. Nothing but the cache is left for the next job."""
    checkout, home, kept = root / job[1], root / job[2], root / "cache"
    check_out(checkout)
    home.mkdir(parents=True)
    for name, text in client.files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    if kept.exists():
        kept.rename(checkout / ".model-cache")
    env = {
        "PATH": f"{installed}/bin:{installed}/node_modules/.bin:{os.environ['PATH']}",
        **{"HOME": str(home), "LANG": "C.UTF-8", "TZ": job[3], "TASKS": str(HERE / "tasks")},
        **{"CI": "true", "CI_JOB_ID": job[0], "INSTALLED": str(installed), "OUTSIDE": str(root / "outside")},
        **{"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url},
        **{f"{provider}_API_KEY": noise(40) for provider in ("OPENAI", "ANTHROPIC", "GEMINI")},
        **client.env,
    }
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    line = client.line.replace("$EXEC", f"{Path(sys.executable).with_name('modelcache')} exec {client.flags} --")
    done = subprocess.run(line, shell=True, cwd=checkout, env=env, timeout=600, **streams)
    if (checkout / ".model-cache").exists():
        (checkout / ".model-cache").rename(kept)
    shutil.rmtree(checkout)
    shutil.rmtree(home)
    return done.stdout, done.stderr, done.returncode == 0


def compare(name: str, client: Client, installed: Path, logs: Path | None) -> bool:
    calls, outputs, sent, passed = [], [], "", True
    with tempfile.TemporaryDirectory(dir=installed.parent) as folder, Provider() as provider:
        for job in JOBS:
            output, log, has_passed = run_job(client, installed, Path(folder), job, provider.url)
            received, provider.received = provider.received, []
            calls.append(len(received))
            outputs.append(output)
            # A vector cannot have an address put back, so embeddings keep theirs.
            sent += "".join(
                each["body"].replace(ADDRESS, "") if "mbed" in each["path"] else each["body"] for each in received
            )
            # The model quotes the address, so a job that does not print it has not done its task.
            passed &= has_passed and ADDRESS in output
            if logs:
                (logs / f"{name}-{job[0]}.log").write_text(f"{log}\n--- output\n{output}")
                (logs / f"{name}-{job[0]}.json").write_text(json.dumps(received, indent=1))
        stored = "".join(path.read_text(errors="replace") for path in Path(folder).rglob("*") if path.is_file())
        provider.shutdown()
    leaks = [place for place, text in (("sent", sent), ("stored", stored)) if SECRET in text or ADDRESS in text]
    verdict = "a job failed" if not passed else "same" if outputs[0] == outputs[1] else "differs"
    row(name, client.flags and f"`{client.flags}`", *calls, verdict, " and ".join(leaks) or "masked")
    return verdict == "same" and calls[1] == 0 and not leaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CLIENTS)}; all by default")
    parser.add_argument("--installs", type=Path, default=Path.home() / ".cache/modelcache-clients")
    parser.add_argument("--logs", type=Path, help="a folder for each job's log, and the requests that it caused")
    parser.add_argument("--flags", help="for `exec`, in place of each client's own")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := set(given.names) - set(CLIENTS):
        parser.error(f"unknown client: {', '.join(sorted(unknown))}")
    clients, installs = {name: CLIENTS[name] for name in given.names or CLIENTS}, given.installs.resolve()
    if not given.isolated:
        for name, client in clients.items():
            install(client, installs / name)
        os.execvp(ONLY_LOOPBACK[0], [*ONLY_LOOPBACK, sys.executable, *sys.argv, "--isolated"])
    if given.logs:
        given.logs.mkdir(parents=True, exist_ok=True)
    if given.flags is not None:
        clients = {name: client._replace(flags=given.flags) for name, client in clients.items()}
    heading("Client", "Flags", "Calls, first job", "Calls, second job", "Output", "Secret and address")
    results = [compare(name, client, installs / name, given.logs) for name, client in clients.items()]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
