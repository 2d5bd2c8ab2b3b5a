"""Checks that a saved state has the shape that its readers rely on."""

from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from publishers.tail.positions import Position

_Positions = {"files": dict[str, Position], "former": list[Position], "missing": list[tuple[int, str]]}
_STATE = {
    "positions": _Positions,
    "first_seen": dict[str, float],
    "archives": dict[str, dict[str, float]],
    "polled_until": float | None,
    "since": float,
    "checkpoint": str,
    "format_state": dict[str, Any],
    "open_runs": list[tuple[str | None, str | None, int]],
}
_POSITION = get_type_hints(Position)


def damaged_part(state: dict[str, Any]) -> str | None:
    return next((name for name, shape in _STATE.items() if name in state and not _fits(state[name], shape)), None)


def _fits(value: Any, shape: Any) -> bool:
    kind, parts = get_origin(shape), get_args(shape)
    if shape is Position:
        return _fits(value, _POSITION) and "input" in value and value.keys() <= _POSITION.keys() and _is_possible(value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(_fits(value[name], shape[name]) for name in shape.keys() & value)
    if kind is UnionType:
        return any(_fits(value, part) for part in parts)
    if kind is dict:
        return isinstance(value, dict) and all(_fits(each, parts[1]) for each in value.values())
    if kind is list:
        return isinstance(value, list) and all(_fits(each, parts[0]) for each in value)
    if kind is tuple:
        return isinstance(value, list) and len(value) == len(parts) and all(map(_fits, value, parts))
    return shape is Any or isinstance(value, int | float if shape is float else shape)


def _is_possible(position: dict[str, Any]) -> bool:
    return bool(0 <= position.get("tail_length", 0) <= position.get("offset", 0))
