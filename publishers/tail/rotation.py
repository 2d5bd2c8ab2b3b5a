"""The names that rotation gives to a log's copies."""

import re
from functools import lru_cache
from pathlib import Path

from publishers.tail.compression import SUFFIXES

_COMPRESSION = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})$", re.IGNORECASE)
_AT_THE_END = re.compile(r"[._-]\d[\d._T:-]*(?:\.(?:log|txt|old|bak|backup))?|\.old|\.bak")
# Stricter, since node-2.log is no copy of node.log
_BEFORE_THE_EXTENSION = re.compile(r"\.\d{1,4}|[._-]\d[\d._T:-]{5,}")
_PLAINLY_ROTATED = re.compile(r"(?:[._-]\d[\d._T:-]*|\.(?:old|bak|backup))$")
DATE = re.compile(r"(?<!\d)(19|20)\d\d-?\d\d-?\d\d(?!\d)")
_SEPARATOR = re.compile(r"[._-]")


@lru_cache(maxsize=20_000)
def original_names(name: str) -> frozenset[str]:
    """Of the logs that a file of this name may be a copy of: a.log for a.log.1, a.1.log.gz or a.log-20260301."""
    plain = _COMPRESSION.sub("", name)
    root, dot, extension = plain.rpartition(".")
    cuts = [each.start() for each in _SEPARATOR.finditer(plain, 1)]
    names = {plain, *(plain[:cut] for cut in cuts if _AT_THE_END.fullmatch(plain, cut))}
    names |= {root[:cut] + dot + extension for cut in cuts if _BEFORE_THE_EXTENSION.fullmatch(root, cut)}
    return frozenset(names - {name})


def is_rotated(path: str) -> bool:
    """Whether it is a copy, to which no scheduler adds."""
    return bool(_COMPRESSION.search(path) or _PLAINLY_ROTATED.search(path)) or _has_an_original(path)


def is_a_days_file(path: str) -> bool:
    """Whether its date is the scheduler's own, which starts a new file each day, and not rotation's."""
    return bool(DATE.search(Path(path).name)) and not _has_an_original(path)


def _has_an_original(path: str) -> bool:
    file = Path(path)
    return any((file.parent / name).exists() for name in original_names(file.name))
