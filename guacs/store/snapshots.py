"""Long reads that are one moment of the database, however slowly they are taken.

A transaction that waited for a slow client would keep SQLite's log growing and PostgreSQL's VACUUM waiting. So the rows
go to a temporary file as fast as the database gives them, and the client reads that.
"""

import marshal
import os
import threading
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from queue import SimpleQueue
from tempfile import TemporaryFile
from typing import IO, Any

from sqlalchemy import Connection

from guacs.protocol.errors import ServiceUnavailable
from guacs.store.database import Database

ROWS_PER_PAGE = 1000

Page = Sequence[Sequence[Any]]

# Each holds a connection. A read that finds none free fills its file before it answers.
_background = threading.BoundedSemaphore(8)


def read_rows(database: Database, pages: Callable[[Connection], Iterator[Page]]) -> Iterator[Sequence[Any]]:
    """The rows of all pages, from one transaction."""
    with closing(_in_one_transaction(database, pages)) as source:
        first, second = next(source, ()), next(source, ())
        if not second:
            source.close()
            yield from first
            return
        with closing(_Spool(source)) as spool:
            yield from first
            yield from second
            while page := spool.next_page():
                yield from page


def _in_one_transaction(database: Database, pages: Callable[[Connection], Iterator[Page]]) -> Generator[Page]:
    with database.read() as connection:
        for page in pages(connection):
            yield page
            database.restart_clock(connection)


class _Spool:
    def __init__(self, source: Generator[Page]) -> None:
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._offset = 0
        self._sizes: SimpleQueue[int | Exception] = SimpleQueue()  # 0 ends it
        self._is_abandoned = False
        # The writer has a descriptor of its own, so that closing need not wait for it.
        writer = os.fdopen(os.dup(self._file.fileno()), "wb")
        if _background.acquire(blocking=False):
            threading.Thread(target=self._fill_and_release, args=(source, writer), name="spool", daemon=True).start()
        else:
            self._fill(source, writer)

    def next_page(self) -> Page:
        size = self._sizes.get()
        if isinstance(size, Exception):
            raise size
        data = os.pread(self._file.fileno(), size, self._offset)
        self._offset += size
        page: Page = marshal.loads(zlib.decompress(data)) if size else ()
        return page

    def close(self) -> None:
        self._is_abandoned = True
        self._file.close()

    def _fill_and_release(self, source: Generator[Page], writer: IO[bytes]) -> None:
        try:
            self._fill(source, writer)
        finally:
            _background.release()

    def _fill(self, source: Generator[Page], writer: IO[bytes]) -> None:
        try:
            with closing(source), writer:
                for page in source:
                    if self._is_abandoned:
                        break
                    size = writer.write(zlib.compress(marshal.dumps(list(map(tuple, page))), 1))
                    writer.flush()
                    self._sizes.put(size)
            self._sizes.put(0)
        except OSError as error:
            advice = "make room in the service's TMPDIR, or ask for less"
            self._sizes.put(ServiceUnavailable(f"a long reply cannot be set aside: {error.strerror}; {advice}"))
        except Exception as error:
            self._sizes.put(error)
