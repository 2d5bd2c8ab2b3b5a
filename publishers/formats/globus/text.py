"""How Globus spells certificate subjects and job descriptions (RSL)."""

import re

_ESCAPED_BYTE = re.compile(rb"\\x([0-9A-Fa-f]{2})")
_RSL_TOKEN = re.compile(r'"((?:[^"]|"")*)"|([()=#$&+|])|([^\s"()=#]+)')


def unescaped_subject(subject: str) -> str:
    if "\\x" not in subject:
        return subject
    return _ESCAPED_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), subject.encode()).decode(errors="replace")


def rsl_attributes(rsl: str) -> dict[str, list[str]]:
    """Each attribute's values, under its name in lower case without underscores. Variables stay as `$(NAME)`."""
    attributes: dict[str, list[str]] = {}
    values: list[str] | None = None
    depth, joining = 0, False
    for token in _RSL_TOKEN.finditer(rsl):
        quoted, mark, bare = token.groups()
        if mark:
            depth += (mark == "(") - (mark == ")")
            joining |= mark == "#"
            if not depth:
                values = None
            continue
        word = bare or quoted.replace('""', '"')
        if values is None:
            values = attributes[word.lower().replace("_", "")] = []
            continue
        if rsl.endswith("$(", 0, token.start()):
            word = f"$({word})"
        values.append(values.pop() + word if joining and values else word)
        joining = False
    return attributes
