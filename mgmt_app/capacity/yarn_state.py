"""The sizes that YARN's nodes were configured with, which YARN itself forgets once they are changed."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from guacs.protocol.errors import GuacsError
from guacs.runtime.state_files import replace_text, sole_use, state_home
from mgmt_app.capacity.scheduler import Node, Size

_VERSION = 1


class _Resized(NamedTuple):
    configured: Size
    ours: list[Size]  # more than one while a change is unconfirmed


class ConfiguredSizes:
    """A node that shows a size which we did not give it was restarted or resized, and that is its configuration."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._resized = _load(file)

    def configured(self, node_id: str, shown: Size) -> Size:
        resized = self._resized.get(node_id)
        return resized.configured if resized and shown in resized.ours else shown

    def expect(self, node: Node, size: Size) -> None:
        """Before YARN is asked, so that no crash can make our size pass for the configured one."""
        before = self._resized.get(node.name)
        ours = before.ours if before and before.configured == node.configured else []
        self._resized[node.name] = _Resized(node.configured, sorted({*ours, size}))
        self._save()

    def confirm(self, node: Node, size: Size) -> None:
        if size == node.configured:
            del self._resized[node.name]
        else:
            self._resized[node.name] = _Resized(node.configured, [size])
        self._save()

    def _save(self) -> None:
        nodes = {name: resized._asdict() for name, resized in self._resized.items()}
        replace_text(self._file, json.dumps({"version": _VERSION, "nodes": nodes}))


@contextlib.contextmanager
def open_sizes(folder: Path | None, *, read_only: bool) -> Iterator[ConfiguredSizes]:
    folder = folder or state_home() / "capacity"
    refusal = f"another guacs capacity is using {folder}; stop it first, or for another cluster give another --state"
    with contextlib.nullcontext() if read_only else sole_use(folder / "yarn.lock", refusal, folder / "yarn.json"):
        yield ConfiguredSizes(folder / "yarn.json")


def _load(file: Path) -> dict[str, _Resized]:
    if not file.exists():
        return {}
    try:
        saved = json.loads(file.read_bytes())
        if saved["version"] > _VERSION:
            raise GuacsError(f"{file} has version {saved['version']}, from a newer GUACS; upgrade this one")
        return {
            name: _Resized(Size(*node["configured"]), [Size(*size) for size in node["ours"]])
            for name, node in saved["nodes"].items()
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        advice = "remove it, and restart the NodeManagers to bring back their configured sizes"
        raise GuacsError(f"{file} is damaged; {advice}") from None
