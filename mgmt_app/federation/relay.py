"""Read a reply in one thread, for a reader that moves between threads.

lxml corrupts memory if a parse that began in one thread goes on in another.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

_BATCH = 500

Item = TypeVar("Item")


def relayed(items: Iterator[Item]) -> Iterator[Item]:
    """The same items and errors. It reads only a little ahead, and stops when it is dropped."""
    batches: Queue[list[Item] | Exception] = Queue(maxsize=1)
    dropped = Event()

    def read() -> None:
        try:
            while not dropped.is_set():
                batches.put(batch := list(islice(items, _BATCH)))
                if not batch:
                    return
        except Exception as error:
            batches.put(error)

    Thread(target=read, daemon=True).start()
    try:
        while batch := batches.get():
            if isinstance(batch, Exception):
                raise batch
            yield from batch
    finally:
        dropped.set()
        with suppress(Empty):
            batches.get_nowait()  # makes room for the batch in hand
