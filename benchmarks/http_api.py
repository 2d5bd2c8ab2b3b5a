"""The HTTP API beside SOAP, through a real service on SQLite: a history as Parquet, and batches of events."""

import io
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import polars

from benchmarks.clock import Clock
from benchmarks.figures import Figure
from benchmarks.histories import database_file, real_records, site_with
from guacs.protocol.client import Client
from guacs.protocol.events import Event
from guacs.protocol.wire.events_json import events_body, events_list
from guacs.protocol.wire.records import event_xml
from tests.support.site import Site, wait_for

_ADDED, _BATCH = 100_000, 500


def measure(scale: float) -> Iterator[Figure]:
    size = round(1_000_000 * scale)
    yield from _download(size)
    yield from _ingest(size, round(_ADDED * scale))


def _download(size: int) -> Iterator[Figure]:
    """Until the client has typed values: a data frame, or records."""
    with site_with(size) as site:
        site.stop()  # so that the memory is the download's, and not that of building the copy
        client = site.start().client("Operator")
        parquet, soap, file = Clock(site), Clock(site), io.BytesIO()
        peak, done = [0], threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                peak.append(parquet.service.memory_info().rss)

        def as_frame() -> int:
            file.writelines(client.parquet())
            return len(polars.read_parquet(file.getvalue()))

        threading.Thread(target=watch, daemon=True).start()
        assert parquet.run(as_frame) == size
        done.set()
        assert soap.run(lambda: sum(1 for _ in client.records())) == size
    name = f"{size:,} records through SOAP"
    yield Figure(name, soap.wall, "s", parquet.wall, "as Parquet", at_least=10)
    yield Figure(name, soap.cpu, "CPU seconds", parquet.cpu, "as Parquet", at_least=10)
    yield Figure("The Parquet file", file.tell() / 1e6, "MB")
    yield Figure("The service's memory meanwhile", max(peak) / 1e6, "MB", at_most=700)


def _ingest(stored: int, added: int) -> Iterator[Figure]:
    """Two copies of a history take the same new runs, in turns. The requests are written beforehand."""
    events = [Event.ended(each) for each in real_records(added, first_repeat=1)]
    batches = [events[start : start + _BATCH] for start in range(0, added, _BATCH)]
    requests = [(events_body(events_list(each)), list(map(event_xml, each))) for each in batches]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        sites = [Site(Path(scratch) / name) for name in ("json", "soap")]
        for site in sites:
            shutil.copyfile(database_file(stored), site.folder / "guacs.db")
            stack.enter_context(site)
            wait_for(lambda log=site.log: "the columnar copy is up to date" in log.read_text(), 3600)
        (ours, theirs), clients = map(Clock, sites), [site.client("Publisher") for site in sites]
        for as_json, as_xml in requests:
            assert ours.run(_post, clients[0], as_json) == theirs.run(_set, clients[1], as_xml)
        assert [site.client().summarize().groups[0].jobs for site in sites] == [stored + added] * 2
    name = f"POST /events in batches of {_BATCH}, into {stored:,} records"
    yield Figure(name, added / ours.wall, "events a second", added / theirs.wall, "SetResourceProperties", at_least=1.5)
    yield Figure(name, added / ours.cpu, "a CPU second", added / theirs.cpu, "SetResourceProperties", at_least=1.5)


def _post(client: Client, body: bytes) -> int:
    return client.post_events(body).added


def _set(client: Client, values: list[str]) -> int:
    return client.set_properties(values).added
