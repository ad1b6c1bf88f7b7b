"""--fail-on: whether a review lets its change pass."""

from modelcache.base.contract import SEVERITIES
from modelcache.base.errors import ModelcacheError
from modelcache.base.units import plural, some_of
from modelcache.base.wording import option
from modelcache.inputs.exclusion import BINARY, NO_CONTENT, SUMMED_UP
from modelcache.reports.review import Review

# Pictures, fonts, sound and video hold nothing to review. Any other binary file may be code: one NUL byte makes it so.
_MEDIA = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".ico", ".icns", ".bmp", ".tif", ".tiff", ".pdf"),
    *(".woff", ".woff2", ".ttf", ".otf", ".eot", ".mp3", ".wav", ".ogg", ".flac", ".mp4", ".webm", ".mov"),
)
_MAX_NAMED = 5


class NotPassedError(ModelcacheError):
    exit_code = 7

    def __init__(self, threshold: str, why: str) -> None:
        super().__init__(f"{option('fail_on')} {threshold}: {why}")


def why_not_passed(review: Review, threshold: str) -> str:
    """Empty if it passes."""
    reasons = []
    if grave := [each for each in review.findings or () if each.severity in SEVERITIES[SEVERITIES.index(threshold) :]]:
        places = some_of([*dict.fromkeys(f"{each.path}:{each.line}" for each in grave if each.path)], _MAX_NAMED)
        reasons.append(f"{plural(len(grave), 'such finding')} or worse" + (f", at {places}" if places else ""))
    if review.failures:
        items = some_of([item for item, _ in review.failures if item], _MAX_NAMED)
        reasons.append(f"no answer for {items}" if items else "the review got no answer")
    if unseen := [path for path, why in review.left_out if _may_hide_code(path, why)]:
        reasons.append(
            f"the model could not be shown {some_of(unseen, _MAX_NAMED)}, which passes only with {option('exclude')}"
        )
    return "; ".join(reasons)


def _may_hide_code(path: str, why: str) -> bool:
    """An excluded file is the user's choice, and an untracked one is no part of the change."""
    return why in (BINARY, NO_CONTENT, SUMMED_UP) and not path.lower().endswith(_MEDIA)
