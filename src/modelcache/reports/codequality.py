"""GitLab's Code Quality report."""

import json
from typing import Any

from modelcache.reports.markdown import visible
from modelcache.reports.review import NOT_REVIEWED, Finding, Review, failures_as_findings, fingerprints


def as_codequality(review: Review, fallback_path: str) -> str:
    """GitLab wants a path for everything, so what concerns no one file is put at `fallback_path`."""
    gaps = failures_as_findings(review)
    gaps += [Finding(path, 1, "info", f"Not reviewed: {why}", "") for path, why in review.left_out]
    entries = [
        _entry(finding, check, fingerprint, fallback_path)
        for check, findings in ((NOT_REVIEWED, gaps), (review.check, review.findings or ()))
        for finding, fingerprint in fingerprints(review, check, findings).items()
    ]
    return json.dumps(entries, indent=2) + "\n"


def _entry(finding: Finding, check: str, fingerprint: str, fallback_path: str) -> dict[str, Any]:
    return {
        "description": visible(finding.message).strip() or "(no message)",
        "check_name": visible(check),
        "fingerprint": fingerprint,
        "severity": finding.severity,
        "location": {"path": visible(finding.path or fallback_path), "lines": {"begin": finding.line}},
    }
