"""One run over documents. It asks their pieces, and gives an answer for each file."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from modelcache.base import jsontext
from modelcache.base.contract import is_plain_text
from modelcache.base.digests import digest
from modelcache.base.errors import QuotaError, ReplyError, UnansweredError, UsageError, gravest_error
from modelcache.base.files import saved_like, with_plain_line_ends
from modelcache.base.reply import Reply
from modelcache.base.units import plural, some_of
from modelcache.cache.outcome import Outcome
from modelcache.inputs.item import Item
from modelcache.inputs.split import split_copy, split_source
from modelcache.inputs.split.document import Document, with_answers
from modelcache.run.answer import Answer, routes_of
from modelcache.run.context import Packing
from modelcache.run.question import Question
from modelcache.run.question_maker import SharedVariables
from modelcache.run.runner import Run
from modelcache.run.split.pieces import Place, is_echo, piece_questions

if TYPE_CHECKING:
    from modelcache.run.split.manifest import Manifest, Page


class Outputs(NamedTuple):
    """Where the files go, so that what is there already can stand."""

    manifest: "Manifest"
    folder: str
    # By item.
    paths: Mapping[str, str]


class _File(NamedTuple):
    item: Item
    as_saved: str
    mode: str
    document: Document
    questions: list[Question]
    may_hold_secrets: bool = True


class DocumentRun(Run):
    """Its own questions are the pieces. A file that no mode fits is asked by the `whole` run that it is made from."""

    def __init__(self, whole: Run, pack_size: int, outputs: Outputs | None = None) -> None:
        super().__init__(whole.context, whole.maker, Packing(pack_size, is_pieces=True))
        if not is_plain_text(self.prompt.schema):
            raise UsageError(
                f"""{self.prompt.title}: a piece's reply is plain text; set "schema" to {{"type": "string"}}"""
            )
        self._whole, self._outputs = whole, outputs
        self._files: list[_File | Answer] = []
        # By item: what its output held.
        self.pages: dict[str, Page] = {}
        self._canonical: dict[str, str] = {}

    def lookup(self, variables: Mapping[str, str], items: Iterable[Item]) -> None:
        shared = self.maker.share(variables)
        self._files, made = [], {run: list[Question | Answer]() for run in self.all_runs}
        for item in items:
            try:
                file = self._read(shared, item, variables.get("lang", ""))
                made[self._run_for(file)] += self._unless_kept(file)
                self._files.append(file)
            except UsageError as error:
                self._files.append(self._unreadable(item, error))
        for run in self.all_runs:
            run.look_up_made(made[run])

    def by_item(self) -> list[Answer]:
        """Unless this is a dry run, it puts each file together, so call it once."""
        remaining, answers = {run: iter(run.answers) for run in self.all_runs}, []
        for file in self._files:
            if isinstance(file, _File):
                pieces = [next(remaining[self._run_for(file)]) for _ in file.questions]
                file = Answer(None, (self._summed_up if self.context.is_dry_run else self._written)(file, pieces))
            answers.append(file)
        return answers

    @property
    def all_runs(self) -> Sequence[Run]:
        return self, self._whole

    def canonical_text(self, answer: Answer) -> str | None:
        """A split file's key is that of its pieces' keys."""
        if whole := next((each for each in self._whole.answers if each.key == answer.key), None):
            return self._whole.canonical_text(whole)
        return self._canonical.get(answer.key or "")

    def _run_for(self, file: _File) -> Run:
        return self._whole if file.mode == "none" else self

    def _read(self, shared: SharedVariables, item: Item, language: str) -> _File:
        maker, mode = self.maker, self.prompt.split_mode(item.source).replace("rows", "none")
        values = {name: value for name, value in item.read().items() if isinstance(value, str)}
        text = with_plain_line_ends(as_saved := values.pop("input"))
        document = split_source(mode, text, item.source, language)
        if mode == "none":
            asked = [maker.make(shared, item.name, {"input": text, **values}) for _ in document.pieces]
            return _File(item, as_saved, mode, document, asked)
        return _File(item, as_saved, mode, document, *piece_questions(maker, shared, item.name, document, values))

    def _unless_kept(self, file: _File) -> Sequence[Question | Answer]:
        """The file's questions, with a hit in place of each that its output has an answer to."""
        if not self._outputs:
            return file.questions
        from modelcache.run.split.manifest import Parts

        item, keys = file.item, cache(partial(self._run_for(file).backend.keys, file.questions))
        manifest, folder, paths = self._outputs
        # Errors name the copy, and the source's extension says how to read it.
        split = partial(split_copy, file.mode, path=f"the copy {paths[item.name]} of {item.source}")
        source = Parts.of_source(file.document, split, file.may_hold_secrets)
        self.pages[item.name] = page = manifest.page(folder, paths[item.name], item.source, source, keys)
        made = list[Question | Answer](file.questions)
        for position, text in page.kept.items():
            question = file.questions[position]
            policy = question.policy
            is_wanted_anew = policy.refresh or policy.uncacheable or not policy.max_age
            if not is_wanted_anew or position in page.corrected:
                kept = Outcome(keys()[0][position], self.prompt.name, item.name, None, Reply(text), is_kept=True)
                is_unchanged = position not in page.corrected and is_echo(file.document, position, text)
                made[position] = Answer(question if is_unchanged else None, kept)
        return made

    def _summed_up(self, file: _File, pieces: Sequence[Answer]) -> Outcome:
        outcomes = [piece.outcome for piece in pieces]
        if file.mode == "none" and outcomes:
            return outcomes[0]
        key = digest(canonical := jsontext.dumps({"pieces": [outcome.key for outcome in outcomes]}))
        if self.context.is_dry_run:
            self._canonical[key] = canonical
        routes = routes_of(pieces)
        if misses := Counter(outcome.miss for outcome in outcomes if outcome.miss):
            ((miss, _),) = misses.most_common(1)
            detail = f"{miss.detail} ({misses.total():,} of {plural(len(outcomes), 'piece')})"
            return Outcome(key, self.prompt.name, file.item.name, miss._replace(detail=detail), route=routes)
        dates = [outcome.created_at for outcome in outcomes if outcome.created_at]
        hit = Outcome(key, self.prompt.name, file.item.name, None, Reply(""), min(dates, default=None), stored=True)
        return hit._replace(is_kept=bool(outcomes) and not dates, route=routes)

    def _written(self, file: _File, pieces: Sequence[Answer]) -> Outcome:
        """With the file's text as its reply. If it has an error too, that text is better than none."""
        pieces = [_unless_secret(piece) for piece in pieces]
        outcome, page = self._summed_up(file, pieces), self.pages.get(file.item.name)
        new = {n: answer for n, piece in enumerate(pieces) if (answer := _fitted(file.document, n, piece))}
        if failed := {position: piece.error for position, piece in enumerate(pieces) if piece.error}:
            error = gravest_error(failed.values())
            is_postponed = isinstance(error, UnansweredError | QuotaError)
            if not page or page.is_unrecorded or not (is_postponed or len(failed) < len(pieces)):
                return outcome._replace(reply=None, error=error)
            names = some_of([_name(file, position) for position in failed])
            outcome = outcome._replace(error=type(error)(f"no answer yet for {names}: {error}"))
        try:
            text = page.finish(new) if page else with_answers(file.document, [text for _, text in new.values()])
        except UsageError as error:
            return outcome._replace(reply=None, error=error)
        return outcome._replace(reply=Reply(saved_like(text, file.as_saved)))


def _unless_secret(piece: Answer) -> Answer:
    question, outcome = piece
    try:
        if question and question.placeholders.counts and outcome.reply:
            piece.refuse_secret_in(piece.response)
    except ReplyError as error:
        return Answer(question, outcome._replace(error=error))
    return piece


def _fitted(document: Document, position: int, piece: Answer) -> tuple[str, str] | None:
    """An answer that is not from the output: its key, which is empty for the first route's, and its text."""
    question, outcome = piece
    if not question or outcome.error or outcome.is_kept or not outcome.reply:
        return None
    fit = question.fit or Place(document, document.pieces[position])
    text = fit(question.placeholders.restore(outcome.reply.value))
    has_own_key = outcome.route or (question.fit and outcome.hit)
    return outcome.key if has_own_key and not question.policy.uncacheable else "", text


def _name(file: _File, position: int) -> str:
    """In a PO file a message's name is its text, which is not masked."""
    piece = file.document.pieces[position]
    if piece.name and not file.may_hold_secrets:
        return piece.name
    return f"line {file.document.text.count(chr(10), 0, piece.start) + 1}"
