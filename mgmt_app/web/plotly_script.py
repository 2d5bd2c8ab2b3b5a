"""Plotly's JavaScript, from its Python package. Importing that package is slow, and finding it is enough."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path


def path() -> Path:
    package = find_spec("plotly")
    assert package and package.origin, "plotly is a dependency"
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


@cache
def unwanted_styles() -> list[str]:
    """Plotly adds style sheets for maps, which our content policy forbids, unless elements with these ids exist."""
    return [found.decode() for found in re.findall(rb'getElementById\("([0-9a-f]{64})"\)', path().read_bytes())]
