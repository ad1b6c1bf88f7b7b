"""`modelcache exec`."""

import os
from typing import Any

import click

from modelcache.base.settings import Settings
from modelcache.cli import console, options


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
@options.offline
@options.max_age
@click.option("--refresh", is_flag=True, help="Ask again, and store the new answers.")
@click.option("--record-sampled", is_flag=True, help="Also store and replay requests with a high temperature or n.")
@click.option("--trust-urls", is_flag=True, help="Reuse answers about an image or a file that is given by URL.")
@click.option("--send-secrets", is_flag=True, help="Forward secrets and e-mail addresses without masking them.")
@options.volatile_pattern
@options.model_version
@options.max_calls
@options.rpm
@click.option("--timeout", type=options.TIMEOUT, default="1h", help="The longest that one call may take. [default: 1h]")
@options.cache_dir
@options.remote
@options.trust_committed
@click.option("--quiet", is_flag=True, help="Print only warnings and errors.")
def command(words: tuple[str, ...], quiet: bool, **flags: Any) -> int:
    """Run a command, and cache its calls to OpenAI, Anthropic and Gemini.

    The command gets OPENAI_BASE_URL, ANTHROPIC_BASE_URL, GOOGLE_GEMINI_BASE_URL and keys that lead to a cache on
    loopback. Misses go on to the base URLs and keys that were set before.

    \b
    Examples:
      modelcache exec -- python ci/review.py
      modelcache exec --offline --max-age never -- pytest
    """
    from modelcache.proxy.endpoint import ExecFlags
    from modelcache.proxy.execution import execute

    say = console.status if not quiet else lambda _message: None
    return execute(words, ExecFlags(**flags), Settings(os.environ), say, console.warn, console.error)
