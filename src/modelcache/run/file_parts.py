"""The mark of a question about one part of a file that was too long for the model."""

from modelcache.run.question import Question

# It also keeps a part's key apart from that of a whole change with the same lines.
_NOTE = "This is one part of the file's change. The other parts are reviewed apart."


def as_part(question: Question) -> Question:
    return question._replace(notes=(*question.notes, _NOTE))


def is_part(question: Question) -> bool:
    return _NOTE in question.notes
