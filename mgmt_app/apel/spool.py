"""Messages held back until the whole export has succeeded, since a part of a month would replace the whole."""

import tempfile
from collections.abc import Iterator
from typing import Self

from mgmt_app.apel.messages import HEADERS, MAX_RECORDS, Entry, record_text


class Spool:
    """The records of one kind, in a temporary file."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.records = 0
        self._sizes: list[int] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, entry: Entry) -> None:
        if self.records % MAX_RECORDS == 0:
            self._sizes.append(0)
        self._sizes[-1] += self._file.write(record_text(entry).encode("ascii"))
        self.records += 1

    def messages(self) -> Iterator[bytes]:
        self._file.seek(0)
        for size in self._sizes:
            yield f"{HEADERS[self.kind]}\n".encode() + self._file.read(size)
