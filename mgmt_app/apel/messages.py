"""The text of APEL's messages: a header, then records of `Key: value` lines, each closed by `%%`."""

import hashlib
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from guacs.protocol.values import format_decimal

HEADERS = {
    "summary": "APEL-normalised-summary-message: v0.4",
    "sync": "APEL-sync-message: v0.1",
    "jobs": "APEL-individual-job-message: v0.4",
}
MAX_RECORDS = 1000
WIDTH = 255  # of the repository's columns

Entry = Mapping[str, str | int | None]

# The reader splits at `%%` anywhere, and at all of Unicode's line breaks.
_UNSAFE = re.compile(r"%{2,}|[^ -~]")
_NO_VALUE = ("", "none", "null")


@lru_cache(4096)
def text(value: str | None, width: int = WIDTH) -> str | None:
    """The value as the repository will hold it: one line of ASCII, or None where it would read no value."""
    if value is None or (value := value.strip(" ")).lower() in _NO_VALUE:
        return None
    value = _UNSAFE.sub(lambda match: escaped(match[0]), value)
    if len(value) <= width:
        return value
    # The digest keeps apart two values that begin alike.
    return f"{value[: width - 17]}~{hashlib.sha256(value.encode()).hexdigest()[:16]}"


def escaped(characters: str) -> str:
    """As OpenSSL writes them in a certificate's subject."""
    return "".join(f"\\x{byte:02X}" for byte in characters.encode(errors="replace"))


def in_hepscore(value: int | Decimal) -> str:
    return f"{{HEPscore23: {format_decimal(Decimal(value))}}}"


def record_text(entry: Entry) -> str:
    """Its strings must have been through `text`."""
    return "".join([f"{key}: {value}\n" for key, value in entry.items() if value is not None]) + "%%\n"
