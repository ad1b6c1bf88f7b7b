"""What the fuzz and model-based tests share."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine

from support.forked import ForkedProject
from support.model_server import ModelServer

_USUAL_EXAMPLES = 100


def costly(examples, steps=20):
    """Settings for a test that starts processes: the same few examples each time, or new ones in a long search."""
    is_long = settings().max_examples > _USUAL_EXAMPLES
    return settings(
        max_examples=examples * (20 if is_long else 1),
        derandomize=not is_long,
        phases=[Phase.explicit, Phase.generate],  # Shrinking a failure would take many minutes.
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
    )


class ProjectMachine(RuleBasedStateMachine):
    """Each example has a `project` and a `model` of its own."""

    def __init__(self):
        super().__init__()
        self.resources = ExitStack()
        self.model = self.resources.enter_context(ModelServer())
        self.project = ForkedProject(Path(self.resources.enter_context(tempfile.TemporaryDirectory())), self.model.url)

    def teardown(self):
        self.resources.close()


@st.composite
def damaged(draw, data):
    """The data after a few cuts, insertions and moves."""
    for _ in range(draw(st.integers(1, 4))):
        # Hypothesis wants the same range each time, and an entry's length varies with its timings.
        start, other = (draw(st.integers(0, 65_535)) % (len(data) + 1) for _ in range(2))
        piece = draw(st.binary(max_size=3) | st.sampled_from([data[other : other + 30], b"\n", b'"', b"\\", b"9" * 30]))
        data = data[:start] + piece + data[start + draw(st.sampled_from([0, 1, 2, 12, 1000])) :]
    return data
