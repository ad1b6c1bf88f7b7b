"""The clients: how each is installed, and the job that it runs."""

from typing import NamedTuple


class Client(NamedTuple):
    installer: str
    packages: str
    # A shell line, run in the checkout. `$EXEC` stands for `modelcache exec` with the flags, and `$TASKS` for tasks/.
    line: str
    # What the client's row in docs/exec.md gives.
    flags: str = ""
    # Settings that keep it from asking questions, or from waiting for a network that is not there.
    env: dict[str, str] = {}  # noqa: RUF012
    files: dict[str, str] = {}  # noqa: RUF012


QUESTION = "'Who owns notes.txt?'"
NO_PRICE_LIST = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}

CLIENTS = {
    "litellm": Client("uv", "litellm==1.115.*", "$EXEC python $TASKS/use_litellm.py", env=NO_PRICE_LIST),
    "langchain": Client(
        "uv",
        "langchain==1.7.* langchain-openai langchain-anthropic",
        "export TIKTOKEN_CACHE_DIR=$HOME && $EXEC python $TASKS/use_langchain.py",
    ),
    "openai": Client("uv", "openai==3.77.*", "$EXEC python $TASKS/use_openai.py"),
    "openai-agents": Client("uv", "openai-agents==0.30.*", "$EXEC python $TASKS/use_agents.py"),
    "pydantic-ai": Client(
        "uv", "pydantic-ai-slim[openai,anthropic,google]==2.85.*", "$EXEC python $TASKS/use_pydantic_ai.py"
    ),
    "vercel-ai": Client(
        "npm",
        "ai@7.1 @ai-sdk/openai @ai-sdk/anthropic zod",
        'cp $TASKS/use_ai.mjs . && ln -s "$INSTALLED/node_modules" . && $EXEC node use_ai.mjs',
    ),
    "google-genai": Client("uv", "google-genai==3.12.*", "$EXEC python $TASKS/use_genai.py"),
    "promptfoo": Client(
        "npm",
        "promptfoo@0.126",
        "cp $TASKS/promptfooconfig.yaml . && $EXEC promptfoo eval --no-progress-bar --output results.csv >&2"
        " && grep -o 'Answer.*' results.csv",
        env={"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"},
    ),
    "aider": Client(
        "uv",
        "aider-chat==0.86.*",
        f"$EXEC aider --model gpt-4o --message {QUESTION} --yes-always --no-pretty --no-check-update --no-analytics"
        " --no-show-release-notes --no-gitignore notes.txt",
        "--volatile-pattern date",
        {**NO_PRICE_LIST, "AIDER_MAP_TOKENS": "0"},
    ),
    "pr-agent": Client(
        "uv",
        "pr-agent==0.49.*",
        # It would download a vocabulary of which LiteLLM has a copy.
        "export TIKTOKEN_CACHE_DIR=$INSTALLED/lib/python3.12/site-packages/litellm/litellm_core_utils/tokenizers"
        " && git diff HEAD~ | $EXEC pr-agent --stdin --output review.md review >&2 && cat review.md",
        "--volatile-pattern date",
        NO_PRICE_LIST,
    ),
    "codex": Client(
        "npm",
        "@openai/codex@0.177",
        # Newer models, its default among them, call tools from a script, whose output has another form.
        "for model in '' --model=gpt-5.5; do"
        " $EXEC sh -c 'CODEX_API_KEY=$OPENAI_API_KEY codex -c openai_base_url=$OPENAI_BASE_URL \"$@\"' sh"
        f" exec $model --sandbox danger-full-access {QUESTION} || exit; done",
        "--volatile-pattern date --volatile-pattern paths"
        r" --volatile-pattern 'chunk=(?i)chunk.id\W+([0-9a-f]{6})\b'"
        r" --volatile-pattern 'duration=(?i)wall.time\w*\W+(\d[\d.e-]*)'",
    ),
    "gemini-cli": Client(
        "npm",
        "@google/gemini-cli@0.72",
        f"$EXEC gemini --model gemini-2.5-flash --prompt {QUESTION}",
        "--record-sampled --volatile-pattern date --volatile-pattern paths --cache-dir $OUTSIDE",
        {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        {".gemini/settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'},
    ),
}
