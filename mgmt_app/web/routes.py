"""Every address of the console. Those that begin with an underscore are parts of pages, and may change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from mgmt_app.web.pages import overview
from mgmt_app.web.visit import Visit


@dataclass(frozen=True)
class Page:
    """`answer` gives what the template shows or, where there is no template, the response."""

    path: str
    answer: Callable[[Visit], dict[str, Any] | Response]
    template: str = ""
    section: str = ""

    @property
    def is_whole(self) -> bool:
        return bool(self.section)


ROUTES = (Page("/", overview.overview, "overview.html", "Overview"),)
