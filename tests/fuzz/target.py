"""What a fuzzing target is, and the list of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points

from tests.fuzz.mutation import Trees, Words

_MODULES = {"soap": "soap", "xpath": "xpath", "policies": "xacml", "requests": "xacml", "values": "values"}
NAMES = [*_MODULES, *sorted(entry_points(group="guacs.formats").names)]


@dataclass
class Target:
    """`run` says whether the input was accepted. Whatever it raises is a finding."""

    run: Callable[[bytes], bool]
    seeds: list[bytes]
    mutator: Trees | Words


def opened(name, folder):
    """A context manager that gives the target. Its module is imported only now, so that it can be instrumented."""
    module = import_module(f"tests.fuzz.{_MODULES.get(name, 'logs')}")
    return (getattr(module, name) if name in _MODULES else partial(module.log, name))(folder)
