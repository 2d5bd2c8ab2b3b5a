"""Skip, with a reason, the tests that need what a bare machine lacks. `.ci/run` provides all of it."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
_SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])


def shared(relative):
    """The path of other people's material beside the checkout."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}", allow_module_level=True)
    return path


def programs(*names):
    """The full paths of installed programs."""
    found = [shutil.which(name, path=_SEARCH_PATH) for name in names]
    missing = [name for name, path in zip(names, found, strict=True) if path is None]
    if missing:
        pytest.skip(f"needs {', '.join(missing)}; .ci/run installs them", allow_module_level=True)
    return found


def lightgbm():
    try:
        importlib.import_module("lightgbm")
    except OSError:
        pytest.skip("needs OpenMP (libgomp1), for LightGBM; .ci/run installs it", allow_module_level=True)


def root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to run real software in private namespaces", allow_module_level=True)
