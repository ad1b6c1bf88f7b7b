"""Measures how fast secrets and e-mail addresses are found, and how often they are reported in ordinary source.

python benchmarks/masking.py speed
python benchmarks/masking.py alarms [FOLDER] [--list]    (the default folder is Python's standard library)
"""

import argparse
import sysconfig
import timeit
from collections import Counter
from pathlib import Path

from modelcache.placeholders.emails import find_emails
from modelcache.placeholders.secrets import SecretScanner

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
SIZES = (100, 1_000, 10_000, 100_000, 1_000_000, 8_000_000)
HOSTILE = ("a", "@", "a@", "a@b.", "password=", 'password="', "token:a(", "key ", "eyJ", "sk-", "://a:", "curl -u ")
HOSTILE += ("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----\n")
JOB_VARIABLES = {f"CI_SETTING_{number}": f"ordinary value {number}" for number in range(195)}
JOB_VARIABLES |= {f"SERVICE_{number}_TOKEN": f"{number}Zq8" * 6 for number in range(5)}


def sources(folder, suffixes=(".py",)):
    for path in sorted(folder.rglob("*")):
        if path.suffix in suffixes and path.is_file() and "site-packages" not in path.relative_to(folder).parts:
            yield path, path.read_text(encoding="utf-8", errors="replace")


def scan(scanner, texts):
    return [scanner.find(text) + find_emails(text) for text in texts]


def seconds(work, repeat=3):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def speed():
    scanner = SecretScanner(JOB_VARIABLES)
    print(
        f"scanner for {len(JOB_VARIABLES)} variables: {seconds(lambda: SecretScanner(JOB_VARIABLES), 20) * 1e6:.0f} µs"
    )
    print(f"call on an empty text: {seconds(lambda: scan(scanner, [''] * 1000)) * 1e3:.1f} µs")
    body = "".join(text for _, text in sources(STANDARD_LIBRARY))[: SIZES[-1]]
    print("\nthe same source, in pieces of")
    for size in SIZES:
        pieces = [body[start : start + size] for start in range(0, len(body), size)]
        print(f"{size:>12,} characters {len(body) / seconds(lambda p=pieces: scan(scanner, p)) / 1e6:6.1f} MB/s")
    print("\none text repeated to 8 MB (linear scanning takes 8 times as long as for 1 MB)")
    for unit in HOSTILE:
        texts = (unit * (size // len(unit)) for size in SIZES[-2:])
        small, large = (seconds(lambda text=text: scan(scanner, [text]), 1) for text in texts)
        print(f"{unit!r:>32} {large:6.2f} s {large / small:5.1f} times")


def alarms(folder, suffixes, listing):
    scanner = SecretScanner({})
    kinds = Counter()
    files = lines = files_with_secrets = 0
    for path, text in sources(folder, suffixes):
        [spans] = scan(scanner, [text])
        kinds.update(kind for *_, kind in spans)
        files, lines = files + 1, lines + text.count("\n")
        files_with_secrets += any(kind != "email" for *_, kind in spans)
        for start, end, kind in sorted(spans) if listing else ():
            before, after = text[max(start - 40, 0) : start].split("\n")[-1], text[end : end + 25].split("\n")[0]
            print(f"{kind} {path.relative_to(folder)}: {before.lstrip()}«{text[start:end][:50]!r}»{after}")
    print(f"{files:,} files, {lines:,} lines, {files_with_secrets} files with a secret: {dict(kinds.most_common())}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "alarms"])
    parser.add_argument("folder", nargs="?", type=Path, default=STANDARD_LIBRARY)
    parser.add_argument("--suffix", action="append", help="which files to read (default: .py)")
    parser.add_argument("--list", action="store_true", help="print every alarm, to be judged")
    arguments = parser.parse_args()
    if arguments.measure == "speed":
        speed()
    else:
        alarms(arguments.folder, arguments.suffix or [".py"], arguments.list)
