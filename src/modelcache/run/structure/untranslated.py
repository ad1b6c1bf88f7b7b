"""Finding the translations that came back as they were sent.

They are accepted and stored, since a text may be in the target language already, and asking again by default would
pay twice for each such text. So every run that delivers them says so, and the user can ask for them alone again.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from modelcache.base import jsontext
from modelcache.base.units import some_of
from modelcache.base.wording import option
from modelcache.run.answer import Answer
from modelcache.run.question import Question

# Names and terms rightly stay the same. Unchanged pieces in a row are more than those once they reach either number.
_FEWEST_WORDS, _FEWEST_PIECES = 5, 12
# Code, a link's target, a tag or an argument; or else a word. Two signs make one where a script has no spaces.
_WORD = r"`[^`]*+`|\]\([^()]*+\)|<[^<>]*+>|\{[^{}]*+\}|([\u3040-\u9fff]{2}|(?<!\S)[^\W\d_]++(?![^\s,.:;!?]))"
_LONGEST_QUOTE, _MOST_NAMED = 40, 10


def _untranslated(answers: Sequence[Answer]) -> Iterator[list[int]]:
    """For each item that has any, their positions among the answers."""
    for _, group in groupby(range(len(answers)), key=lambda position: answers[position].item):
        of_item, found = list(group), []
        for is_unchanged, stretch in groupby(of_item, key=lambda position: _is_unchanged(answers[position])):
            positions = list(stretch)
            if is_unchanged and _is_prose([_source(answers[n]) for n in positions], positions == of_item):
                found += positions
        if found:
            yield found


def warning(answers: Sequence[Answer]) -> str:
    places = []
    for first, *others in _untranslated(answers):
        start = jsontext.dumps(" ".join(_source(answers[first])[:_LONGEST_QUOTE].split()))
        places.append(f"{answers[first].item or 'the input'} ({start}{f' and {len(others):,} more' if others else ''})")
    remedy = f"{option('refresh_untranslated')} asks again for that alone"
    return f"text came back untranslated in {some_of(places, _MOST_NAMED)}; {remedy}" if places else ""


def refreshed(answers: Sequence[Answer]) -> dict[int, Question]:
    """The questions to ask again, by position."""
    return {
        position: question._replace(policy=question.policy._replace(refresh=True))
        for positions in _untranslated(answers)
        for position in positions
        if (question := answers[position].question)
    }


def _source(answer: Answer) -> str:
    return answer.question.copy_of if answer.question else ""


def _is_unchanged(answer: Answer) -> bool:
    """What is kept from an output comes with its question only if it is unchanged."""
    source, reply = _source(answer), answer.outcome.reply
    return bool(source and reply and (answer.outcome.is_kept or reply.value.strip(" \n.") == source.strip(" \n.")))


def _is_prose(texts: list[str], is_all: bool) -> bool:
    if len(texts) >= _FEWEST_PIECES or (is_all and (len(texts) > 1 or " " in texts[0])):
        return True
    return sum(not word[0].isupper() for word in re.findall(_WORD, "\n".join(texts)) if word) >= _FEWEST_WORDS
