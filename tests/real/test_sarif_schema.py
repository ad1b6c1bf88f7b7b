"""What --sarif writes, against the standard's own schema."""

import json
import os
from pathlib import Path

import jsonschema

from support.model_server import Response
from support.real import missing
from support.reviewing import Branch, find_bugs


def test_every_kind_of_report_meets_the_schema(project, model):
    path = os.environ.get("MODELCACHE_TEST_SARIF_SCHEMA") or missing("no SARIF schema; run under scripts/with-tools")
    validator = jsonschema.Draft7Validator(json.loads(Path(path).read_bytes()))

    def checked(*flags, exits):
        project.run("builtin:review", "--diff", "--each-file", "--sarif", "out.sarif", *flags, exits=exits)
        validator.validate(report := json.loads((project.path / "out.sarif").read_text()))
        return report

    Branch(project).commit({"c:d/é #1.py": "BUG\n", "uv.lock": "x\n"})
    model.default = lambda request: Response({}, 400) if "b.py" in request.prompt else find_bugs(request)
    reports = checked(exits=3), checked("--base", "HEAD", exits=0), checked("--base", "nowhere", exits=2)
    assert [len(report["runs"][0]["results"]) for report in reports] == [3, 0, 1]
    # The schema does reach that deep.
    reports[0]["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"] = 0
    assert not validator.is_valid(reports[0])
