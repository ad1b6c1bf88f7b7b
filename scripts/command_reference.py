"""Print docs/commands.md from the commands' own help."""

import click

from modelcache.cli.main import modelcache

WIDTH = 116


def section(context: click.Context) -> str:
    return f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"


def reference() -> str:
    top = click.Context(modelcache, info_name="modelcache", terminal_width=WIDTH, **modelcache.context_settings)
    commands = [
        click.Context(modelcache.get_command(top, name), parent=top, info_name=name)
        for name in modelcache.list_commands(top)
    ]
    header = "# Commands\n\nGenerated from `--help` by `python scripts/command_reference.py > docs/commands.md`.\n"
    return "\n".join([header, *map(section, [top, *commands])])


if __name__ == "__main__":
    print(reference(), end="")
