"""Pages, locale files, tables and long diffs under random edits, through the command.

The output is always what an uncached run writes, but for people's corrections, and no piece is paid for twice.
"""

import csv
import io
import json
import math
import re
import shutil

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from support.gate import GateProcess
from support.searching import ProjectMachine, costly
from support.translator import answering, texts_of
from support.two_routes import TOO_LONG, TwoRoutes, signed

PLACES = st.integers(0, 99)
EDITS = st.lists(
    st.tuples(st.sampled_from(["insert", "delete", "change", "move", "repeat"]), PLACES, PLACES), max_size=3
)
FREE_CALLS = st.sampled_from([0, 1, math.inf])
LIMITS = st.sampled_from([(), (), (), ("--max-calls", 2), ("--offline",)])
BOTH = ("--model", "free,paid", "--retries", 0)


class Editing(ProjectMachine):
    def __init__(self):
        super().__init__()
        self.count = 0

    def new_text(self):
        self.count += 1
        return f"some words {''.join(chr(ord('a') + int(digit)) for digit in str(self.count))} here"

    def edit(self, texts, edits):
        for kind, first, second in edits:
            at, to = first % len(texts), second % len(texts)
            if kind in ("insert", "change"):
                texts[at : at + (kind == "change")] = [self.new_text()]
            elif kind == "repeat":
                texts.insert(to, texts[at])
            elif kind == "move":
                texts.insert(to, texts.pop(at))
            elif len(texts) > 1:
                del texts[at]

    def use_gate(self):
        self.project.env["GATE_URL"] = self.resources.enter_context(GateProcess(self.project)).url


class Site(Editing):
    """`cached` and `written` say which route's answer the cache and each output have for a text."""

    def __init__(self):
        super().__init__()
        self.provider = TwoRoutes(self.project, self.model)
        self.project.write("p.json", {"prompt": "{{ input }}", "schema": {"type": "string"}, "split": "markdown"})
        self.pages = {name: [self.new_text() for _ in range(4)] for name in ("a.md", "b.md")}
        self.cached, self.written, self.corrections = {}, {}, {}

    def output(self, name):
        return self.project.path / "de" / name

    @rule(
        page=st.integers(0, 1),
        edits=EDITS,
        accident=st.sampled_from([None, None, "cache", "cache", "output", "page", "rename", "correct", "correct"]),
        place=PLACES,
        free_calls=FREE_CALLS,
        limit=LIMITS,
    )
    def edit_and_translate(self, page, edits, accident, place, free_calls, limit):
        name = sorted(self.pages)[page]
        if accident == "cache":
            shutil.rmtree(self.project.cache, ignore_errors=True)
            self.cached = {}
        elif accident == "output":
            shutil.rmtree(self.output(""), ignore_errors=True)
            self.written, self.corrections = {}, {}
        elif accident == "page" and self.written:
            self.output(name).unlink()
            self.forget(self.pages[name])
        elif accident == "correct" and self.written:
            self.correct(name, self.pages[name][place % len(self.pages[name])])
        if accident == "rename":
            (self.project.path / "en" / name).unlink(missing_ok=True)
            self.pages[f"{self.new_text().split()[2]}-page.md"] = self.pages.pop(name)
        else:  # A repeated text is not corrected, since a person's intent for the copy is anyone's guess.
            self.edit(self.pages[name], [edit for edit in edits if edit[0] != "repeat" or not self.corrections])
        texts = {text for page in self.pages.values() for text in page}
        self.forget(self.written.keys() - texts)
        self.provider.free_calls = free_calls
        self.translate(texts, limit)

    def forget(self, texts):
        for text in texts:
            self.written.pop(text, None)
            self.corrections.pop(text, None)

    def correct(self, name, text):
        if self.pages[name].count(text) == 1:
            before, self.corrections[text] = self.expected(text), f"{text.upper()} {self.new_text().split()[2]}"
            self.output(name).write_text(self.output(name).read_text().replace(before, self.corrections[text]))

    def expected(self, text):
        return self.corrections.get(text) or signed(self.written[text], text)

    def translate(self, texts, limit):
        for name, page in self.pages.items():
            self.project.write(f"en/{name}", "\n\n".join(page) + "\n")
        command = ("p.json", "--each", "en/*.md", "--output-dir", "de", "--pack-size", "60B", *BOTH)
        if limit:
            assert self.project.run(*command, *limit, exits=None).returncode in (0, 5)
        self.project.run(*command)
        paid_for = self.provider.take_answered()
        assert sorted(text for _, text in paid_for) == sorted(texts - self.written.keys() - self.cached.keys())
        self.cached |= {text: route for route, text in paid_for}
        self.written = {text: self.written.get(text) or self.cached[text] for text in texts}
        for name, page in self.pages.items():
            assert self.output(name).read_text() == "\n\n".join(map(self.expected, page)) + "\n"


class Table(Editing):
    def __init__(self):
        super().__init__()
        self.provider = TwoRoutes(self.project, self.model)
        self.rows, self.cached = [self.new_text() for _ in range(6)], {}

    @rule(edits=EDITS, free_calls=FREE_CALLS, limit=LIMITS, pack=st.booleans(), kind=st.sampled_from(["csv", "jsonl"]))
    def edit_and_answer(self, edits, free_calls, limit, pack, kind):
        self.edit(self.rows, edits)
        self.provider.free_calls = free_calls
        rows = [{"id": str(number), "text": text} for number, text in enumerate(self.rows)]
        lines = map(json.dumps, rows) if kind == "jsonl" else ["id,text", *(",".join(row.values()) for row in rows)]
        table = self.project.write(f"table.{kind}", "\n".join(lines) + "\n")
        flags = (
            "--input",
            table,
            "--split",
            "rows",
            *BOTH,
            *limit,
            *(("--pack", "--pack-size", "60B") if pack else ()),
        )
        result = self.project.run("--prompt", "{{ row.text }}", *flags, exits=None)

        for route, text in self.provider.take_answered():
            assert (pack, text) not in self.cached
            self.cached[pack, text] = route
        wanted = [
            (row["id"], (route := self.cached.get((pack, row["text"]))) and signed(route, row["text"])) for row in rows
        ]
        given = result.json_lines if kind == "jsonl" else csv.DictReader(io.StringIO(result.stdout))
        assert [(row["id"], row.get("response") or None) for row in given] == wanted
        assert result.returncode == (0 if all(answer for _, answer in wanted) else 5)
        assert limit or result.returncode == 0


class LongReview(Editing):
    """The model takes about three hunks. Each hunk has one bug."""

    @initialize(hunks=st.integers(2, 14), uses_gate=st.booleans(), pack=st.booleans())
    def start(self, hunks, uses_gate, pack):
        self.files = {"big.py": [self.new_text() for _ in range(hunks)], "small.py": [self.new_text()]}
        self.flags, self.answered, self.model.default = ("--pack",) * pack, [], self.review
        if uses_gate:
            self.use_gate()

    def review(self, request):
        def findings(text):
            bugs = re.findall(r"(?m)^(@\d+) \+bug\((.*)\)", text)
            return {"findings": [{"location": at, "severity": "major", "message": words} for at, words in bugs]}

        if len(request.prompt) > 2500:
            return TOO_LONG
        self.answered += [(re.sub(r"@\d+", "", text), "one part" in request.system) for text in texts_of(request)]
        return answering(findings)(request)

    @rule(edits=EDITS, limit=st.sampled_from([(), (), ("--max-calls", 9)]))
    def edit_and_review(self, edits, limit):
        self.edit(self.files["big.py"], [edit for edit in edits if edit[0] != "repeat"])
        patch, wanted = "", []
        for name, hunks in self.files.items():
            patch += f"--- a/{name}\n+++ b/{name}\n"
            for number, text in enumerate(hunks):
                added = "".join(f"+compute({line}, '{text}')\n" for line in range(18))
                patch += f"@@ -{number * 80 + 1},1 +{number * 99 + 1},20 @@\n # {text}\n{added}+bug({text})\n"
                wanted.append((f"{name}:{number * 99 + 20}", text))
        command = ("builtin:review", "--diff-file", self.project.write("x.patch", patch), "--each-file", *self.flags)
        while True:
            answered = len(self.answered)
            if not (result := self.project.run(*command, *limit, exits=None)).returncode:
                break
            assert (result.returncode, len(self.answered) > answered) == (5, True), result.stderr

        assert [(finding["location"], finding["message"]) for finding in result.json["findings"]] == wanted
        assert len(set(self.answered)) == len(self.answered)
        assert self.project.run(*command, "--offline").stdout == result.stdout


TestSite, TestTable, TestLongReview = Site.TestCase, Table.TestCase, LongReview.TestCase
TestSite.settings, TestTable.settings, TestLongReview.settings = costly(4, 12), costly(3, 10), costly(5, 4)
