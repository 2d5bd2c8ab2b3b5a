"""Import spyne from here. Release 2.14.0 needs two repairs first."""

import importlib.abc
import importlib.machinery
import sys
import types
import warnings
from collections.abc import Sequence

_SIX = "spyne.util.six"


class _SixFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """spyne's copy of six finds its `moves` through an import hook that Python 3.12 no longer calls."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.startswith(f"{_SIX}.") and fullname in sys.modules[_SIX]._importer.known_modules:
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        module: types.ModuleType = sys.modules[_SIX]._importer.load_module(spec.name)
        return module

    def exec_module(self, module: types.ModuleType) -> None:
        """six has built it already."""


sys.meta_path.insert(0, _SixFinder())

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import spyne.const
    from spyne import AnyXml, Application, Fault, MethodContext, ServerBase, Service, rpc
    from spyne.protocol import ProtocolBase

# Otherwise it collects garbage inside a request once a second.
spyne.const.MIN_GC_INTERVAL = float("inf")

__all__ = ["AnyXml", "Application", "Fault", "MethodContext", "ProtocolBase", "ServerBase", "Service", "rpc"]
