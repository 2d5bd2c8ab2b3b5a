"""Tells slurmctld's own lines from those that a user typed.

When slurmctld refuses a request, it quotes it, newlines and all, and then logs the request's end. Its own stamps are
in order, so a line is not believed if it is earlier than a refusal just before it, or later than what may be that
request's end.
"""

import re
from collections.abc import Iterator
from typing import Any

_REFUSAL = re.compile(r"[Ii]nvalid|error|not found|[Uu]nable|[Ff]ail|denied|[Uu]nknown|[Bb]ad ").search
_REACH = 2048  # characters. Slurm allows 1024 in the name of a partition, account, QOS or reservation


def is_waiting(state: dict[str, Any]) -> bool:
    return "near_refusal" in state


def is_near_refusal(state: dict[str, Any], line: str) -> bool:
    return is_waiting(state) or bool(_REFUSAL(line))


def watch(state: dict[str, Any], line: str, time: float, message: Any) -> Iterator[tuple[Any, bool]]:
    """Holds the line's message, if it has one. Gives those that have waited enough, and whether each is believed."""
    near = state.setdefault("near_refusal", {"read": 0, "until": 0, "lines": []})
    is_in_order, may_end_request, is_refusal = True, False, bool(_REFUSAL(line))
    for other in near["lines"]:
        if other["time"] <= time:
            may_end_request = may_end_request or other["is_refusal"]
            continue
        is_in_order = is_in_order and not other["is_refusal"]
        other["is_in_order"] = other["is_in_order"] and not may_end_request
    near["read"] += len(line)
    near["lines"].append(
        {"at": near["read"], "time": time, "message": message, "is_in_order": is_in_order, "is_refusal": is_refusal}
    )
    if is_refusal:
        near["until"] = near["read"] + _REACH
    while near["lines"][0]["at"] < near["read"] - _REACH:
        yield from _verdicts([near["lines"].pop(0)])
    if near["read"] > near["until"]:
        yield from settle(state)


def settle(state: dict[str, Any]) -> list[tuple[Any, bool]]:
    """The same for all that are held, once the log has been read to its end."""
    return _verdicts(state.pop("near_refusal")["lines"]) if is_waiting(state) else []


def _verdicts(lines: list[dict[str, Any]]) -> list[tuple[Any, bool]]:
    return [(line["message"], line["is_in_order"]) for line in lines if line["message"]]
