"""End a long-running command cleanly, however it is told to stop."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

_STOP = (signal.SIGINT, signal.SIGTERM)
_STOP_OR_HANG_UP = (*_STOP, signal.SIGHUP)


def on_stop(handler: Callable[[int, FrameType | None], object], numbers: Iterable[int] = _STOP) -> ExitStack:
    """Handle the signals from now on or, in a `with`, until its end. Only the main thread gets signals."""
    earlier = ExitStack()
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            earlier.callback(signal.signal, number, signal.signal(number, handler))
    return earlier


@contextmanager
def until_interrupted() -> Iterator[None]:
    """The first signal unwinds the block, which then ends with no error. More signals cannot cut its clean-up short."""
    # Under nohup, a closed terminal is no reason to stop.
    heeded = _STOP if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else _STOP_OR_HANG_UP

    def interrupt(*_: object) -> None:
        for number in heeded:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    with on_stop(interrupt, heeded), suppress(KeyboardInterrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that comes during the block takes effect after it."""
    held: list[int] = []
    try:
        with on_stop(lambda number, _: held.append(number), _STOP_OR_HANG_UP):
            yield
    finally:
        for number in held:
            signal.raise_signal(number)
