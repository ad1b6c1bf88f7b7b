"""A hit without the scan for secrets, which is most of a large one."""

from collections.abc import Mapping

from modelcache.base.errors import UsageError
from modelcache.inputs.item import Value
from modelcache.run.answer import Answer
from modelcache.run.context import Context
from modelcache.run.question_maker import QuestionMaker, SharedVariables


def unscanned_hit(
    context: Context,
    maker: QuestionMaker,
    shared: SharedVariables,
    item: str,
    values: Mapping[str, Value],
    is_packed: bool = False,
) -> Answer | None:
    """The text may hold a secret, so its key is looked for in the folder alone, and goes to no remote and no gate."""
    model = maker.prompt.model
    if not model or "," in model or "GATE_URL" in context.settings.env:
        return None
    try:
        if question := maker.make_unscanned(shared, item, values):
            hit = context.cache.hit_in_store(context.request_maker(maker.prompt, model, is_packed).request(question))
            if hit and hit.reply and hit.reply.scanned_by == question.scanned_by:
                return Answer(question, hit)
    except UsageError:  # Its message may quote a secret. The usual way raises it again, masked.
        pass
    return None
