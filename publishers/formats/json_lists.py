"""The members of a named list in JSON of any size, one by one."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

_CHUNK = 1 << 18
_MAX_MEMBER = 256 << 20  # a job has some kilobytes for each of its steps
_GAP = re.compile(r"[\s,]*")
_decode = json.JSONDecoder(strict=False).raw_decode


class BadJson(ValueError):
    pass


def members(text: IO[str], key: str) -> Iterator[tuple[Any, int]]:
    """Each with its line. The file may hold several documents, as when output is appended to it."""
    opening = re.compile(rf'"{re.escape(key)}"\s*:\s*\[')
    buffer, at, line = "", 0, 1
    is_inside = was_found = False
    while True:
        start = at
        if not is_inside and (found := opening.search(buffer, at)):
            is_inside = was_found = True
            at = found.end()
        elif is_inside and (gap := _GAP.match(buffer, at)) and gap.end() > at:
            at = gap.end()
        elif is_inside and buffer.startswith("]", at):
            is_inside, at = False, at + 1
        else:
            cause = "the list has no end"
            if is_inside and at < len(buffer):
                try:
                    member, at = _decode(buffer, at)
                except json.JSONDecodeError as error:
                    cause = error.msg.removesuffix(" starting at").removesuffix(" at")
                except (ValueError, RecursionError):
                    cause = "a value is too long or too deeply nested"
                else:
                    yield member, line
            if at == start:
                at = at if is_inside else max(at, len(buffer) - 100)
                more = text.read(max(_CHUNK, len(buffer) - at)) if len(buffer) - at < _MAX_MEMBER else ""
                if not more:
                    if is_inside:
                        raise BadJson(f"the JSON is damaged or cut short in the entry at line {line}: {cause}")
                    if not was_found:
                        raise BadJson(f'the JSON has no list "{key}"')
                    return
                line += buffer.count("\n", start, at)
                buffer, at, start = buffer[at:] + more, 0, 0
        line += buffer.count("\n", start, at)
