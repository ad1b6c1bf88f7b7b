"""SARIF 2.1.0, as GitHub's code scanning and reviewdog read it."""

import json
import re
from typing import Any
from urllib.parse import quote

from modelcache.base.units import plural, some_of
from modelcache.inputs.exclusion import by_reason
from modelcache.reports.markdown import cut, quoted, visible
from modelcache.reports.review import LEVELS, NOT_REVIEWED, Finding, Review, failures_as_findings, fingerprints

TOOL = "modelcache"
# GitHub shows no more than this, and refuses a file with five times as many.
_MAX_RESULTS = 5_000


def as_sarif(review: Review, fallback_path: str) -> str:
    """A result needs a path to be shown, so what concerns no one file is put at `fallback_path`."""
    gaps, findings = failures_as_findings(review), review.findings or ()
    rules = [
        _rule(NOT_REVIEWED, "Not reviewed", "The model gave no answer, so defects may have gone unseen."),
        _rule(review.check, "Review finding", "A model's review of the change reported this. It may be wrong."),
    ]
    results = []
    for rule, found in ((NOT_REVIEWED, gaps), (review.check, findings)):
        marks = fingerprints(review, rule, found)
        results += [_result(finding, rule, marks[finding], fallback_path) for finding in found]
    # An alert for each lock file would bury the findings.
    remarks = [f"Not reviewed: {some_of(paths)} ({why})" for why, paths in by_reason(review.left_out).items()]
    if len(results) > _MAX_RESULTS:
        remarks.append(f"Too many to show: the mildest {plural(len(results) - _MAX_RESULTS, 'result')}.")
    invocation = {
        "executionSuccessful": bool(review.answered or not review.failures),
        "toolExecutionNotifications": [{"level": "note", "message": {"text": _plain(text)}} for text in remarks],
    }
    run = {
        "tool": {"driver": {"name": TOOL, "rules": rules}},
        "invocations": [invocation],
        "results": results[:_MAX_RESULTS],
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _rule(name: str, title: str, description: str) -> dict[str, Any]:
    text = {"text": description}
    return {"id": visible(name), "shortDescription": {"text": title}, "fullDescription": text, "help": text}


def _result(finding: Finding, rule: str, fingerprint: str, fallback_path: str) -> dict[str, Any]:
    place = {
        "artifactLocation": {"uri": quote(finding.path or fallback_path, errors="surrogateescape")},
        "region": {"startLine": finding.line, "startColumn": 1, "endLine": finding.line},
    }
    return {
        "ruleId": visible(rule),
        "level": "error" if rule == NOT_REVIEWED else LEVELS[finding.severity],
        "message": {
            "text": f"{finding.severity}: {_plain(finding.message)}",
            # reviewdog posts this one, and would otherwise post the text as Markdown.
            "markdown": f"**{finding.severity}**:{quoted(finding.message)}",
        },
        "locations": [{"physicalLocation": place}],
        # GitHub's upload adds its own primaryLocationLineHash, and warns of each one that it did not compute.
        "partialFingerprints": {"modelcache/v1": fingerprint},
        "properties": {"severity": finding.severity},
    }


def _plain(text: str) -> str:
    """Even in SARIF's plain text, [a](b) is a link and {0} a placeholder."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", visible(cut(text)).strip())
    return escaped.replace("{", "{{").replace("}", "}}")
