"""scripts/demo, in a fresh clone."""

import re
import sys
from pathlib import Path

from support import tools
from support.checkout import pip_variables
from support.llama import model_file


def demo(clone, **variables):
    env = {**pip_variables(), **clone.env, "PYTHON": sys.executable, **variables}
    return tools.run(clone.path / "scripts" / "demo", cwd=clone.home, env=env)


def outcomes(output):
    return re.findall(r"^modelcache: (hit|miss)\b", output, re.MULTILINE)


def test_demo_with_the_users_model_shows_a_miss_then_a_hit_every_time(clone, model):
    for number in (1, 2):
        output = demo(clone)

        assert outcomes(output) == ["miss", "hit"], output
        assert output.count(f"reply {number}\n") == 2
        assert model.calls == number
    assert clone.git("status", "--porcelain") == ""


def test_demo_serves_its_own_model_when_none_is_set(clone, model):
    downloaded = str(Path(model_file()).parent)

    # The demo's server refuses every key but its own, so this passes only if the user's is not the one sent.
    output = demo(clone, MODELCACHE_MODEL="", OPENAI_API_KEY="users-" + "own-key", MODELCACHE_DEMO_DIR=downloaded)

    assert outcomes(output) == ["miss", "hit"], output
    assert model.calls == 0
