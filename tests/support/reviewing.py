"""A branch to review, and a scripted reviewer."""

import re

from support.repository import Repository, numbered


def find_bugs(request):
    """A finding for each added line that says BUG, whose message cites its own label."""
    labels = re.findall(r"(?m)^(@\d+) \+.*BUG", request.prompt)
    return {"findings": [{"location": at, "severity": "major", "message": f"A bug at {at}."} for at in labels]}


def with_line(text, number, line):
    lines = text.splitlines()
    lines[number - 1] = line
    return "\n".join([*lines, ""])


class Branch(Repository):
    """The branch `feature`, with a bug in line 20 of a.py and in line 5 of b.py."""

    def __init__(self, project, files=()):
        super().__init__(project)
        self.commit({"a.py": numbered(30), "b.py": numbered(9), **dict(files)}, "Start")
        self.branch("feature")
        self.edit("a.py", 20, "first BUG")
        self.edit("b.py", 5, "second BUG")

    def edit(self, name, number, line):
        self.commit({name: with_line((self.path / name).read_text(), number, line)}, f"Edit {name}")

    def rebase_ten_lines_down(self):
        self.switch("main")
        self.commit({"a.py": numbered(10, "header") + numbered(30)}, "Add a header")
        self.switch("feature")
        self.git("rebase", "main")


def places(report):
    return [(entry["location"]["path"], entry["location"]["lines"]["begin"]) for entry in report]
