"""Requests that wait on disk for the service to come back. Each can be sent twice without harm."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied, GuacsError, ServiceUnavailable
from guacs.runtime.state_files import remove_drafts, replace_text, state_home

_HEADING = "guacs-spool 1"
_MAX_FILES = 2000


class Spool:
    """A file is a heading, and then one request's XML on each line."""

    def __init__(self, state: Path | None, purpose: str, url: str, warn: Callable[[str], None]) -> None:
        self.folder = (state or state_home()) / f"{purpose}-{hashlib.sha256(url.encode()).hexdigest()[:12]}"
        self._warn = warn

    def keep(self, requests: Sequence[str]) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder / f"{time.time_ns()}-{os.getpid()}.waiting"
        replace_text(path, "\n".join([_HEADING, *requests]))
        for oldest in self._waiting()[:-_MAX_FILES]:
            oldest.unlink(missing_ok=True)
            self._warn(f"{self.folder} has reached its limit of {_MAX_FILES:,} files, so the oldest are dropped")
        return path

    def send(self, client: Client, most: int) -> None:
        """The oldest files. Raises ServiceUnavailable if the service is away."""
        remove_drafts(self.folder)
        for path in self._waiting()[:most]:
            try:
                heading, *requests = path.read_text(encoding="utf-8", errors="replace").split("\n")
                if heading != _HEADING:
                    self._warn(f"{path} is damaged or from a newer GUACS, and is not sent; upgrade, or delete it")
                    continue
                for request in requests:
                    client.connection.call(request)
                path.unlink(missing_ok=True)
            except FileNotFoundError:
                continue  # another process sent it
            except ServiceUnavailable:
                raise
            except AccessDenied as error:
                self._warn(f"{path} still waits: {error}")
            except GuacsError as error:
                self._warn(f"{error}; the request is kept in {path.rename(path.with_suffix('.rejected'))}")

    def _waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.waiting"))
