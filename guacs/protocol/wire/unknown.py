"""Sites upgrade at different times, so a reader passes over what a later release has added."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from guacs.protocol.record import Field
from guacs.protocol.wire.markup import Element, leaf, local_name

_NAMES_TOLD, _MAX_NAME = 20, 64


class Skipped(set[str]):
    """The first few names that were passed over. A reply tells them to the sender, who may have misspelt one."""

    def note(self, name: str) -> None:
        if len(self) < _NAMES_TOLD:
            self.add("".join(name[:_MAX_NAME].split()))

    def header_xml(self) -> str:
        return leaf("g:Skipped", " ".join(sorted(self)) or None)


def known_fields(
    parent: Element, by_lower_case: Mapping[str, Field], skipped: Skipped | None = None
) -> list[tuple[Field, Element]]:
    """The children that are fields, except for those whose value is not among their field's choices."""
    known = []
    for child in parent:
        name = local_name(child)
        if field := by_lower_case.get(name.lower()):
            choice = field.kind.choices and (child.text or "").strip().lower()
            if not choice or choice in field.kind.choices:
                known.append((field, child))
                continue
            name = f"{field.name}={choice}"
        if skipped is not None:
            skipped.note(name)
    return known


def known_keys(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a JSON object's members that a dataclass has a field for."""
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}
