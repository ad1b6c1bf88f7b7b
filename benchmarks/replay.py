"""Replays a repository's merged pull requests through `modelcache run builtin:review`, against a scripted model.

python benchmarks/replay.py REPOSITORY... [--pulls 200] [--jobs 2]

Each commit of a pull request is one pipeline. If the target moved on meanwhile, one more stands for the rebase: from
the target to the merge. The yardstick is an exact-match cache that sends the same request with the raw diff, less the
same lock files. Each side keeps one cache a repository. Message text is the system text and the prompt, labels
included; a body adds the response schema and JSON's escapes. The exit code is 1 if a restored location is wrong.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from savings import save

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from modelcache.base import jsontext
from modelcache.inputs.escapes import escaped
from support.model_server import ModelServer
from support.project import REPOSITORY, Project

MAX_COMMITS = 30
MAX_DIFF_BYTES = 200_000
CITED_LINES = 25
EXACT, WHOLE, PACKED = "exact match", "--diff", "--diff --each-file --pack"
LOCK_FILES = json.loads((REPOSITORY / "prompts/review/v1.json").read_bytes())["exclude"]


class Pipeline(NamedTuple):
    base: str
    head: str
    is_rebase: bool
    raw_diff: bytes


def git(repository, *args):
    return subprocess.run(["git", "-C", repository, *args], capture_output=True, check=True).stdout


def words(repository, *args):
    return git(repository, *args).decode().split()


def merges(repository, count):
    """The newest merges, oldest first: those that name a pull or merge request, if any does."""
    listing = ("rev-list", "--parents", "--min-parents=2", "--max-parents=2", f"--max-count={count}", "HEAD")
    found = git(repository, *listing, "--grep=[#!][0-9]", "--") or git(repository, *listing, "--")
    return [line.split() for line in reversed(found.decode().splitlines())]


def pipelines(repository, merge, target, head):
    """Empty for a pull request that is too large, or that brings in an unrelated history."""
    commits = words(repository, "rev-list", "--reverse", "--first-parent", f"{target}..{head}")
    roots = words(repository, "rev-list", "--max-parents=0", f"{target}..{head}")
    if roots or not 0 < len(commits) <= MAX_COMMITS:
        return []
    ranges = [(words(repository, "merge-base", target, commit)[0], commit, False) for commit in commits]
    if ranges[-1][0] != target:
        ranges.append((target, merge, True))
    without_locks = [f":(exclude,glob)**/{name}" for name in LOCK_FILES]
    found = [
        Pipeline(base, tip, is_rebase, git(repository, "diff-tree", "-p", "-M", base, tip, "--", *without_locks))
        for base, tip, is_rebase in ranges
    ]
    return found if all(len(pipeline.raw_diff) <= MAX_DIFF_BYTES for pipeline in found) else []


def review(request):
    """The scripted model. It quotes the lines that it cites, so a location can be checked whenever it is served."""
    names = request.body["response_format"]["json_schema"]["schema"]["required"]
    if names == ["findings"]:
        return findings(request.prompt)
    items = re.split(rf"(?m)^=+ (?:{'|'.join(names)})$", request.prompt)[1:]
    return {name: findings(text) for name, text in zip(names, items, strict=True)}


def findings(text):
    # A masked secret is never put back, so such a line cannot be compared.
    lines = [found for found in re.findall(r"(?m)^(@+\d+) ([+ ].*)$", text) if "[secret:" not in found[1]]
    spread = lines[:: len(lines) // CITED_LINES + 1]
    return {"findings": [{"location": label, "severity": "info", "message": f"<{line[1:]}>"} for label, line in spread]}


def check_locations(repository, head, output, tally):
    files = {}
    for finding in json.loads(output or "{}").get("findings", []):
        if not finding["message"].startswith("<"):  # modelcache's own, about a masked value. It quotes no line.
            continue
        path, _, number = finding["location"].rpartition(":")
        if path not in files:
            files[path] = git(repository, "cat-file", "-p", f"{head}:{path}").split(b"\n")
        line = b"".join(files[path][int(number) - 1 : int(number)])
        tally["locations"] += 1
        if finding["message"][1:-1] not in (line.decode(errors="replace"), escaped(line)):
            tally["wrong"] += 1
            print(f"wrong location in {head}: {finding}", file=sys.stderr)


def count_call(tally, pipeline, body):
    text = sum(len(message["content"].encode()) for message in body["messages"])
    tally.update(calls=1, rebase_calls=int(pipeline.is_rebase), text=text, body=len(jsontext.dumps(body).encode()))


def replay(repository, runs, mode):
    """The tally of one mode, and the request with the shortest system text."""
    tally, bodies = Counter(), []
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        model.default = review
        project = Project(Path(folder), model.url)
        command = ("builtin:review", *mode.split(), "--cache-dir", project.cache)
        for pipeline in runs:
            job = {"CI": "true", "CI_MERGE_REQUEST_DIFF_BASE_SHA": pipeline.base, "CI_COMMIT_SHA": pipeline.head}
            check_locations(repository, pipeline.head, project.run(*command, env=job, cwd=repository).stdout, tally)
            for request in model.requests:
                count_call(tally, pipeline, request.body)
                bodies.append(request.body)
            model.requests.clear()
    return tally, min(bodies, key=lambda body: len(body["messages"][0]["content"]), default=None)


def exact_match(runs, body):
    tally, seen = Counter(), {b""}
    for pipeline in runs:
        if pipeline.raw_diff not in seen:
            seen.add(pipeline.raw_diff)
            body["messages"][-1]["content"] = pipeline.raw_diff.decode(errors="replace")
            count_call(tally, pipeline, body)
    return tally


def measure(repository, count, pool):
    pulls = [found for merge in merges(repository, count) if (found := pipelines(repository, *merge))]
    runs = [pipeline for pull in pulls for pipeline in pull]
    if not runs:
        sys.exit(f"{repository} has no merge commits to replay")
    (whole, body), (packed, _) = pool.map(lambda mode: replay(repository, runs, mode), (WHOLE, PACKED))
    size = Counter(pulls=len(pulls), pipelines=len(runs), rebases=sum(pipeline.is_rebase for pipeline in runs))
    return {"size": size, EXACT: exact_match(runs, body), WHOLE: whole, PACKED: packed}


def report(title, tallies):
    size = tallies["size"]
    print(f"\n{title}: {size['pulls']} pull requests, {size['pipelines']} pipelines, {size['rebases']} rebases\n")
    print("| | calls | after a rebase | message text, bytes | HTTP bodies, bytes | locations checked | wrong |")
    print("|---|---|---|---|---|---|---|")
    for mode in (EXACT, WHOLE, PACKED):
        tally = tallies[mode]
        cells = [f"{tally[name]:,}" for name in ("calls", "rebase_calls")]
        cells += [f"{tally[name]:,} ({tallies[EXACT][name] / max(tally[name], 1):.2f}x)" for name in ("text", "body")]
        cells += ["" if mode == EXACT else f"{tally[name]:,}" for name in ("locations", "wrong")]
        print(f"| {mode} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY", help="a full clone")
    parser.add_argument("--pulls", type=int, default=200, help="how many of the newest pull requests to take")
    parser.add_argument("--jobs", type=int, default=2, help="1 replays the two modes one after the other")
    parser.add_argument("--save", action="store_true", help="keep the results for the README's picture")
    args = parser.parse_args()
    total = {name: Counter() for name in ("size", EXACT, WHOLE, PACKED)}
    with ThreadPoolExecutor(args.jobs) as pool:
        for repository in map(Path.resolve, args.repositories):
            tallies = measure(repository, args.pulls, pool)
            report(repository.name, tallies)
            if args.save:
                save("reviews", repository.name, tallies[EXACT], tallies[PACKED])
            for name, tally in tallies.items():
                total[name].update(tally)
    if len(args.repositories) > 1:
        report("together", total)
    return int(bool(total[WHOLE]["wrong"] or total[PACKED]["wrong"]))


if __name__ == "__main__":
    sys.exit(main())
