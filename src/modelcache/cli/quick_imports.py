"""Importing click and minijinja without the modules that they need only for help, or for features that no prompt uses.

Those would take a quarter of a hit. Only the command does this: it changes `sys.modules` for a moment, which is safe in
a process that has no threads yet.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# What the libraries take or call as they start. The command has no translations, and no flag takes a UUID.
_NEEDED_AT_ONCE: dict[tuple[str, str], Any] = {
    ("html", "escape"): lambda text: import_module("html").escape(text),
    ("inspect", "cleandoc"): lambda text: import_module("inspect").cleandoc(text) if "\n" in text else text,
    ("gettext", "gettext"): str,
    ("gettext", "ngettext"): lambda one, several, count: one if count == 1 else several,
    ("uuid", "UUID"): object,
}


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when anything in it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # The import system's own questions.
            raise AttributeError(name)
        if function := _NEEDED_AT_ONCE.get((self.__name__, name)):
            return function
        self.step_aside()
        return getattr(import_module(self.__name__), name)

    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_without(library: str, *deferred: str) -> None:
    stand_ins = {name: _Deferred(name) for name in deferred if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import_module(library)
    finally:
        for module in stand_ins.values():
            module.step_aside()
