"""The `modelcache` command: finds a subcommand, and turns failures into one line and an exit code."""

import sys
from importlib import import_module

import click

from modelcache.base.errors import ModelcacheError, StoppedError, UsageError
from modelcache.base.wording import name_options_with
from modelcache.cli import console
from modelcache.cli.options import flag_for
from modelcache.cli.quick_imports import import_without

# Each is a module of this package with a `command`, loaded only when it is wanted.
COMMANDS = ("run", "exec", "init", "stats", "gc", "ls", "show", "rm", "serve")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "run":
            import_without("minijinja", "pathlib", "html")
        return import_module(f"modelcache.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="modelcache")
def modelcache() -> None:
    """A cache for model calls in CI: ask the same question twice, pay once.

    \b
    Example:
      export MODELCACHE_MODEL=openai/NAME OPENAI_API_KEY=...
      modelcache run builtin:release-notes --commits --field answer
    """


def run_command_line() -> int:
    name_options_with(flag_for)
    try:
        return modelcache.main(prog_name="modelcache", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "modelcache"
        console.error(message := f"{error.format_message()} (see '{command} --help')")
        words = sys.argv[1:]
        if next((word for word in words if word in (*COMMANDS, "--")), None) == "run":
            from modelcache.cli.bad_flags import report_failed_run

            words.remove("run")
            report_failed_run(words, message)
        return UsageError.exit_code
    except ModelcacheError as error:
        console.error(str(error))
        return error.exit_code
    except click.Abort:
        return StoppedError.exit_code
