"""The running agent. Each meter has a thread, so that neither a slow command nor a silent service delays a sample."""

import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from guacs.protocol.errors import GuacsError
from guacs.runtime.signals import on_stop
from publishers.agent.meters.ticks import Meter, ticks
from publishers.agent.outbox import Outbox

_REMINDER_SECONDS = 600
_SECONDS_TO_FINISH = 5
_STOP_CHECK_SECONDS = 0.5
_FIRST_SENDING = 1.7  # intervals after the start, so that a wrong token shows at once

Task = Callable[[threading.Event], None]


class Warnings:
    """Says each kind of trouble once in ten minutes. Messages that differ only in their numbers are of one kind."""

    def __init__(self) -> None:
        self._said: dict[str, float] = {}

    def __call__(self, message: str) -> None:
        now, kind = time.monotonic(), re.sub(r"\d+", "", message)
        self._said = {key: said for key, said in list(self._said.items()) if now - said < _REMINDER_SECONDS}
        if kind not in self._said:
            self._said[kind] = now
            print(f"warning: {message}", file=sys.stderr, flush=True)


def sampling_tasks(
    meters: Sequence[Meter], outbox: Outbox, interval: int, send_every: float, warn: Callable[[str], None]
) -> list[Task]:
    def measure(meter: Meter, stop: threading.Event) -> None:
        for tick in ticks(interval, stop):
            try:
                outbox.add(meter.read(tick))
            except (GuacsError, OSError) as error:
                warn(str(error))

    def send(stop: threading.Event) -> None:
        pause = min(send_every, _FIRST_SENDING * interval)
        while not stop.wait(pause):
            outbox.send()
            pause = send_every
        outbox.send()

    return [*(partial(measure, meter) for meter in meters), send]


def run_tasks(tasks: Sequence[Task]) -> None:
    """Until a signal comes or a task fails. That failure is raised here."""
    stop = threading.Event()
    failures: list[Exception] = []
    signals: list[int] = []

    def guarded(task: Task) -> None:
        try:
            task(stop)
        except Exception as error:
            failures.append(error)
            stop.set()

    on_stop(lambda number, _: signals.append(number))
    threads = [threading.Thread(target=guarded, args=(task,), daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    # A thread that is starting a command can take the signal. Its handler then runs only when this one wakes.
    while not (signals or stop.wait(_STOP_CHECK_SECONDS)):
        pass
    stop.set()
    deadline = time.monotonic() + _SECONDS_TO_FINISH
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if failures:
        raise failures[0]
