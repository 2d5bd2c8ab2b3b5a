"""Finding a log in a folder by its content alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from publishers.formats.base import Events, LogFile

_Method = Callable[[Any, Any, LogFile], Events]


def under_any_name(method: _Method, begins: str) -> _Method:
    """A second input for the method, for files of any name that `begins` matches from their first character.

    A usual name vouches for a file, so the method's own `looks_like` can forgive a damaged start. `begins` alone must
    tell the log from all that lies beside it: the system's other logs, its settings, notes that quote a line.
    """

    def renamed(self: Any, item: Any, file: LogFile) -> Events:
        return method(self, item, file)

    usual = method.input  # type: ignore[attr-defined]
    marked: _Method = replace(usual, files=("*",), looks_like=rf"\A(?:{begins})")(renamed)
    return marked
