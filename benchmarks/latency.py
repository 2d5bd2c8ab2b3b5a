"""From a line in a log to a consumer: the paper's T1 to T4, with T5 (authorization) apart."""

import multiprocessing
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figures import Figure
from guacs.access.callers.caller import Caller
from guacs.access.gate import Gate
from guacs.protocol.view import Action
from guacs.protocol.wire.receiver import Receiver
from guacs.site import Site as SiteFolder
from tests.publishers.logs import append, jobcomp
from tests.support.site import GUACS, Site
from tests.support.soap import subscribe, topic_filter

_EVENTS = 400
_WARM_UP = 10
# Between events, so that each finds the processes asleep, as it would at a real site
_PAUSE_SECONDS = 0.03


def measure(scale: float) -> Iterator[Figure]:
    events = max(20, int(_EVENTS * scale))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        bare_trip = _bare_chain(folder, stack)
        site = stack.enter_context(Site(folder / "site"))
        real_trip = _real_chain(site, folder / "logs" / "jobcomp.log", stack)
        # In turns, so that both meet the same disk and the same load
        trips = [(_timed(bare_trip, job), _timed(real_trip, job)) for job in range(1, _WARM_UP + events + 1)]
        bare, real = zip(*trips[_WARM_UP:], strict=True)
        baseline = "two socket hops and one fsync"
        yield Figure(
            "log line to consumer, median", statistics.median(real), "ms", statistics.median(bare), baseline, 7
        )
        yield Figure("log line to consumer, p99", _p99(real), "ms", _p99(bare), baseline)
        yield Figure("T5, an uncached authorization, median", _authorization(site, events), "ms")


def _timed(trip: Callable[[int], None], job: int) -> float:
    time.sleep(_PAUSE_SECONDS)
    began = time.perf_counter()
    trip(job)
    return (time.perf_counter() - began) * 1000


def _p99(times: tuple[float, ...]) -> float:
    return statistics.quantiles(times, n=100)[-1]


def _real_chain(site: Site, log: Path, stack: ExitStack) -> Callable[[int], None]:
    receiver = Receiver()
    stack.callback(receiver.close)
    address = f"http://127.0.0.1:{receiver.server_port}"
    token = site.add_caller("partner", "--role", "University", "--notify", address)
    subscribe(site, token, address, topic_filter("g:JobCompleted"))
    log.parent.mkdir()
    command = [*GUACS, "publish", "slurm", log, "--follow", "--state", site.folder / "state"]
    publisher = stack.enter_context(
        subprocess.Popen(command, env=site.environment("Publisher"), stderr=subprocess.DEVNULL)
    )
    stack.callback(publisher.terminate)

    def trip(job: int) -> None:
        append(log, jobcomp(job))
        receiver.posts.get(timeout=60)

    return trip


def _bare_chain(folder: Path, stack: ExitStack) -> Callable[[int], None]:
    """Another process takes the line from one socket, syncs it to a file, and passes it to a second socket."""
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    relay = multiprocessing.get_context("fork").Process(target=_relay, args=(listener.getsockname(), folder / "synced"))
    relay.start()
    stack.callback(relay.kill)
    outward, back = (stack.enter_context(listener.accept()[0]) for _ in range(2))

    def trip(job: int) -> None:
        outward.sendall(jobcomp(job).encode())
        back.recv(1 << 16)

    return trip


def _relay(address: tuple[str, int], path: Path) -> None:
    inward, onward = (socket.create_connection(address) for _ in range(2))
    with path.open("ab", buffering=0) as file:
        while line := inward.recv(1 << 16):
            file.write(line)
            os.fsync(file.fileno())
            onward.sendall(line)


def _authorization(site: Site, times: int) -> float:
    with SiteFolder(site.folder) as folder:
        gate = Gate(folder)
        spans = []
        for number in range(times):
            began = time.perf_counter()
            gate.require(Caller(f"new-{number}", ("University",)), Action.SUBSCRIBE, "JobCompleted")
            spans.append((time.perf_counter() - began) * 1000)
        gate.close()
    return statistics.median(spans)
