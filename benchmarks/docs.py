"""Replays the history of a site's docs through `builtin:translate`, split and whole, against an echoing model.

    python benchmarks/docs.py REPOSITORY:FOLDER... [--commits 200]

Both sides first translate the pages as they stood before those commits, which is not counted. Then each commit is one
run over the pages that it changed. Text is the system text, the prompt and the reply. A body adds the response schema
and JSON's escapes. The exit code is 1 unless every page comes back byte for byte.
"""

import argparse
import glob
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from harness import execute, heading, installed, ms, new_project, row, side_by_side, timed
from savings import save

from support.translator import answering

SIDES = {"whole": ("--split", "none"), "split": ()}
TRANSLATE = ("run", "builtin:translate", "--var", "lang=German")
echo = answering(str)


def git(repository, *args):
    return subprocess.run(["git", "-C", repository, *args], capture_output=True, check=True).stdout


def history(repository, folder, count):
    """Each commit, oldest first, with the pages that it added or changed."""
    pages = (f":(glob){folder}/**/*.md", f":(glob){folder}/**/*.mdx")
    for commit in (
        git(repository, "rev-list", "--first-parent", f"-{count}", "HEAD", "--", *pages).decode().split()[::-1]
    ):
        names = git(
            repository,
            "diff",
            "-z",
            "--name-only",
            "--no-renames",
            "--diff-filter=AM",
            f"{commit}^",
            commit,
            "--",
            *pages,
        )
        yield commit, names.decode().split("\0")[:-1]


def check_out(project, repository, commit, names):
    """Write those of the pages that the commit has, and that are not blank."""
    there = set(git(repository, "ls-tree", "-rz", "--name-only", commit).decode().split("\0"))
    pages = {name: git(repository, "show", f"{commit}:{name}") for name in names if name in there}
    return [project.write(f"docs/{name}", page) for name, page in pages.items() if page.strip()]


def translate(programs, project, model, pages, side):
    """What one run cost. Each page is named by a glob that keeps its path below docs/."""
    globs = [word for page in pages for word in ("--each", f"docs/[{page[5]}]{glob.escape(page[6:])}")]
    model.requests.clear()
    execute(
        project, programs / "modelcache", *TRANSLATE, *globs, "--output-dir", side, "--max-age", "never", *SIDES[side]
    )
    cost = Counter(calls=model.calls)
    for request in model.requests:
        reply = echo(request)
        reply = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
        cost["text"] += len((request.system + request.prompt + reply).encode())
        cost["bodies"] += len(request.raw) + len(json.dumps(reply, ensure_ascii=False).encode())
    for page in pages if side == "split" else ():
        if (project.path / side / page[5:]).read_bytes() != (project.path / page).read_bytes():
            raise SystemExit(f"{page} did not come back byte for byte")
    return cost


def replay(programs, repository, folder, count):
    commits, costs = list(history(repository, folder, count)), {side: Counter() for side in SIDES}
    with new_project() as (project, model):
        model.default = echo
        first = check_out(project, repository, f"{commits[0][0]}^", {name for _, names in commits for name in names})
        for side in SIDES:
            translate(programs, project, model, first, side)
        for commit, names in commits:
            for side in SIDES if (pages := check_out(project, repository, commit, names)) else ():
                costs[side] += translate(programs, project, model, pages, side)
    return len(commits), costs["whole"], costs["split"]


def warm_runs(programs, repository, folder):
    """The bytes of today's pages, up to 1 MB, and the seconds of three runs that call nothing."""
    names = git(repository, "ls-tree", "-rz", "--name-only", "HEAD", folder).decode().split("\0")
    with new_project() as (project, model):
        model.default, size = echo, 0
        for name in (name for name in names if name.endswith((".md", ".mdx"))):
            if size < 1_000_000:
                size += sum(
                    (project.path / page).stat().st_size for page in check_out(project, repository, "HEAD", [name])
                )
        command = (programs / "modelcache", *TRANSLATE, "--each", "docs/**/*")
        whole, split = (timed(project, *command, "--output-dir", side, *flags) for side, flags in SIDES.items())

        def from_the_cache():
            shutil.rmtree(project.path / "split")
            return split()

        return size, side_by_side(7, whole, split, from_the_cache)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sites", nargs="+", metavar="REPOSITORY:FOLDER")
    parser.add_argument("--commits", type=int, default=200, help="0 times the warm runs alone")
    parser.add_argument("--save", action="store_true", help="keep the results for the README's picture")
    options = parser.parse_args()
    sites = [site.rpartition(":")[::2] for site in options.sites]
    with installed() as programs:
        heading("Site", "Commits", "Calls: whole", "split", "Text: whole", "split", "Less text", "Less in bodies")
        for repository, folder in sites if options.commits else ():
            count, whole, split = replay(programs, repository, folder, options.commits)
            if options.save:
                save("docs", Path(repository).name, whole, split)
            sizes = (f"{cost['text'] / 1e6:.2f} MB" for cost in (whole, split))
            ratios = (f"{whole[unit] / split[unit]:.1f}x" for unit in ("text", "bodies"))
            row(Path(repository).name, count, whole["calls"], split["calls"], *sizes, *ratios)
        heading("A warm run", "Size", "`--split none`", "split", "split, into an empty folder")
        for repository, folder in sites:
            size, (whole, *others) = warm_runs(programs, repository, folder)
            row(Path(repository).name, f"{size / 1e6:.2f} MB", ms(whole), *(f"{each / whole:.1f}x" for each in others))


if __name__ == "__main__":
    main()
