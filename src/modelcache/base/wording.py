"""How messages name an option. Each front door has its own names: `max_calls` in Python is `--max-calls` in a shell."""

from collections.abc import Callable

# Where Python has other words than the name. `variables.NAME` is any way of giving that variable a value.
_IN_PYTHON = {
    "run again": "use a new Client",
    "each_file": "a call for each part of the diff",
    "variables.input": "input",
    "variables.diff": "diff",
    "variables.path": "run_many a mapping from paths to texts",
}


def _in_python(name: str) -> str:
    variable = name.partition(".")[2]
    return _IN_PYTHON.get(name) or (f"variables={{{variable!r}: ...}}" if variable else name)


_spell: Callable[[str], str] = _in_python


def option(name: str) -> str:
    """`name` is the Python API's, which is what a process gets unless it has chosen others."""
    return _spell(name)


def name_options_with(spell: Callable[[str], str]) -> None:
    """Called once, by the command that the process runs."""
    global _spell
    _spell = spell
