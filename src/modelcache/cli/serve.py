"""`modelcache serve`."""

import logging
import os

import click

from modelcache.base.errors import missing_extra
from modelcache.base.settings import Settings
from modelcache.base.wording import name_options_with
from modelcache.cli import console, options
from modelcache.gate.config import GateConfig

# The gate's messages go to its clients, for whom these are no flags.
_GATE_OPTIONS = {
    "model": "the name of a route",
    "send_secrets": "the header x-modelcache-send-secrets: true",
    "timeout": "timeout in the gate's config",
    "model_version": "a label of your own as model_version, or in the header x-modelcache-model-version",
}


class _ToConsole(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Tracebacks are left out, since an exception's message may quote a prompt."""
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            console.status(level + record.getMessage())
        except OSError:  # A log that cannot be written must not fail a request.
            self.handleError(record)


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="0 picks one. [default: 8000]")
@click.option("--config", type=options.FILE, metavar="FILE", help="Routes, tokens and limits. [default: config.toml]")
@click.option("--db", metavar="PATH|URL", help="A SQLite file or a postgresql:// URL. [default: GATE_DB, or gate.db]")
@options.rpm
def command(host: str, port: int, config: str | None, db: str | None, rpm: float | None) -> None:
    """Run the gate: one cache, behind HTTP, for many runners.

    Jobs use it by setting GATE_URL and GATE_TOKEN, and need no provider key.

    \b
    Examples:
      MODELCACHE_MODEL=openai/NAME OPENAI_API_KEY=... modelcache serve
      GATE_TOKEN=... modelcache serve --host 0.0.0.0 --rpm 30
    """
    try:
        from modelcache.gate.server import serve
    except ModuleNotFoundError:
        raise missing_extra("serve", "gate") from None
    logging.basicConfig(handlers=[_ToConsole()])
    logging.getLogger("modelcache").setLevel(logging.INFO)
    name_options_with(lambda name: _GATE_OPTIONS.get(name) or options.flag_for(name))
    serve(GateConfig(Settings(os.environ, config, rpm=rpm), db), host, port)
