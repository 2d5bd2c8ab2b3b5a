"""Runs publishers side by side until they finish, one fails, or a signal stops them."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack

from guacs.protocol.client import Client
from guacs.runtime.signals import on_stop
from publishers.log import Log
from publishers.report import Report, progress_bars
from publishers.send.publisher import Mode, Publisher
from publishers.send.sender import Stopped

_STOP_SECONDS = 5  # for a request in flight; leaving without its answer loses nothing


def run_all(logs: Mapping[str, Log], client: Client, mode: Mode) -> bool:
    """Whether all went well. A follower that was told to stop has done well, whatever it rejected."""
    stop = threading.Event()
    failures: list[BaseException] = []
    signals: list[int] = []

    def run(publisher: Publisher) -> None:
        try:
            publisher.run()
        except Stopped:
            pass
        except BaseException as failure:
            failures.append(failure)
            stop.set()

    with ExitStack() as stack:
        stack.enter_context(on_stop(lambda number, _: signals.append(number)))
        progress = stack.enter_context(progress_bars(not mode.follow))
        reports = {name: Report(name, progress) for name in logs}
        publishers = [Publisher(log, client, reports[name], mode, stop) for name, log in logs.items()]
        for publisher, report in zip(publishers, reports.values(), strict=True):
            if publisher.keeps_state:
                stack.enter_context(publisher.folder.locked())
            publisher.load()
            if mode.follow:
                report.say(f"following, with state in {publisher.folder.rejects_file.parent}")
        threads = [threading.Thread(target=run, args=(each,), daemon=True) for each in publishers]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive() and not (signals or failures):
                thread.join(0.05)
        stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for publisher, thread in zip(publishers, threads, strict=True):
            publisher.wake()
            thread.join(max(0, deadline - time.monotonic()))
    for report in reports.values():
        if signals and not mode.follow:
            report.fail("stopped before the end; run it again to send the rest")
        report.summarize()
    if failures:
        raise failures[0]
    return mode.follow or all(report.is_clean for report in reports.values())
