"""A client of one GUACS service."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from guacs.protocol.balances import Balance
from guacs.protocol.benchmarks import Benchmark
from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.changes import ChangePage, RunningJob
from guacs.protocol.disclosure import Disclosure
from guacs.protocol.errors import InvalidEvent
from guacs.protocol.events import JOB_HISTORY, Checkpoint, Event, Reading, Receipt
from guacs.protocol.record import FIELD, FIELDS, Record
from guacs.protocol.selection import EVERYTHING, Selection
from guacs.protocol.statements import Statement
from guacs.protocol.usage import CountAt, Summary
from guacs.protocol.wire.balances import read_balance, read_lapsed
from guacs.protocol.wire.benchmarks import read_benchmark
from guacs.protocol.wire.capacity import capacity_xml, read_capacity
from guacs.protocol.wire.changes import read_change_page, read_running_job
from guacs.protocol.wire.connection import Connection
from guacs.protocol.wire.disclosure import read_disclosure
from guacs.protocol.wire.events_json import read_events_reply
from guacs.protocol.wire.headers import checkpoint_xml, read_checkpoint, read_receipt, reading_xml
from guacs.protocol.wire.http_api import selection_parameters
from guacs.protocol.wire.markup import Element, is_true, leaf, tag
from guacs.protocol.wire.namespaces import LOG, XPATH_DIALECT, G
from guacs.protocol.wire.records import event_xml, read_record, record_xml
from guacs.protocol.wire.selection import selection_xml
from guacs.protocol.wire.statements import read_statement
from guacs.protocol.wire.usage import read_summary

QueryResult = Record | Element | float | str | bool

_FIELDS_AFTER_0_1 = FIELDS[FIELD["Cluster"].position :]
_REFUSALS_OF_0_1 = tuple(f'"{field.name}" is not a field of the record' for field in _FIELDS_AFTER_0_1)


class Client:
    """A refusal is one of the errors in `guacs.protocol.errors`, and nothing is retried.

    Threads may share a client, but an iterator that it returns must stay with one of them.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        ca: Path | None = None,
        cert: Path | None = None,
        key: Path | None = None,
        timeout: float = 120,
    ) -> None:
        self.url = url
        self.connection = Connection(url, token, ca, cert, key, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def publish(self, events: Iterable[Event], *, notify: bool = True) -> Receipt:
        """Store all of the events or none. Once this returns they are committed, and sending them again is harmless."""
        batch = list(events)
        return self.set_properties(list(map(event_xml, batch)), events=batch, notify=notify)

    def publish_capacity(self, capacity: NodeCapacity) -> None:
        self.set_properties([capacity_xml(capacity)])

    def set_properties(
        self,
        values: Sequence[str],
        *,
        events: Sequence[Event] = (),
        notify: bool = True,
        reading: Reading | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> Receipt:
        """SetResourceProperties with values that are XML already. The reply updates the checkpoint.

        Given the `events` that they were made of, it can also serve a site that knows fewer fields.
        """
        if not (values or checkpoint):
            return Receipt()
        headers = ("" if notify else "<g:NoNotify/>") + (reading_xml(reading) if reading else "")
        headers += checkpoint_xml(checkpoint) if checkpoint else ""
        try:
            return self._set("".join(values), headers, checkpoint)
        except InvalidEvent as refusal:
            # 0.1.0 refuses a field that it does not know, where its successors skip it.
            if not (events and refusal.cause.startswith(_REFUSALS_OF_0_1)):
                raise
        blank = dict.fromkeys(field.attribute for field in _FIELDS_AFTER_0_1)
        older = (record_xml(event.topic, event.record._replace(**blank)) for event in events)
        receipt = self._set("".join(older), headers, checkpoint)
        self.connection.warn_of_skipped(
            field.name for field in _FIELDS_AFTER_0_1 for event in events if event.record[field.position] is not None
        )
        return receipt

    def _set(self, values: str, headers: str, checkpoint: Checkpoint | None) -> Receipt:
        request = tag("rp:SetResourceProperties", tag("rp:Update", values))
        reply = self.connection.call(request, headers).getroottree()
        if checkpoint and (header := reply.find(f"*/{{{LOG}}}Checkpoint")) is not None:
            latest = read_checkpoint(header)
            checkpoint.move_to(latest.mark, is_lost=latest.is_lost)
        counts = reply.find(f"*/{G}Receipt")
        return Receipt() if counts is None else read_receipt(counts)

    def post_events(self, body: bytes, checkpoint: Checkpoint | None = None) -> Receipt:
        """`POST /events` with a body that is JSON already. The reply updates the checkpoint."""
        reply = read_events_reply(b"".join(self.connection.api("/events", body=body)))
        self.connection.warn_of_skipped(reply.skipped)
        if checkpoint and reply.checkpoint:
            checkpoint.move_to(reply.checkpoint.mark, is_lost=reply.checkpoint.lost)
        return reply.receipt

    def get_property(self, name: str) -> Iterator[Element]:
        """The values of a property in our namespace."""
        return self.connection.stream(leaf("rp:GetResourceProperty", f"g:{name}"))

    def query(self, xpath: str, selection: Selection = EVERYTHING) -> Iterator[QueryResult]:
        """What an XPath finds among the selected records: records, other elements, or a scalar. `g` is bound."""
        request = tag("rp:QueryResourceProperties", leaf("rp:QueryExpression", xpath, Dialect=XPATH_DIALECT))
        for element in self.connection.stream(request, "" if selection == EVERYTHING else selection_xml(selection)):
            if element.tag == G + JOB_HISTORY:
                yield read_record(element)
            elif element.tag == f"{G}Value":
                yield _scalar(element)
            elif element.tag != f"{G}Empty":
                yield element

    def records(
        self,
        selection: Selection = EVERYTHING,
        *,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
        largest: str | None = None,
    ) -> Iterator[Record]:
        """Finished runs as they arrive: in order of EndTime, or those with the most of the measure `largest` first."""
        options = leaf("g:NewestFirst", newest_first) + leaf("g:Offset", offset) + leaf("g:Limit", limit)
        request = tag("g:FindJobs", selection_xml(selection) + options + leaf("g:Largest", largest))
        return map(read_record, self.connection.elements(JOB_HISTORY, request))

    def parquet(
        self, selection: Selection = EVERYTHING, *, newest_first: bool = False, limit: int | None = None
    ) -> Iterator[bytes]:
        """The same runs as the pieces of a Parquet file."""
        options = {"newest-first": newest_first or None, "limit": limit}
        given = [(name, str(value)) for name, value in options.items() if value is not None]
        return self.connection.api("/jobs.parquet", selection_parameters(selection) + given)

    def summarize(
        self,
        by: Sequence[str] = (),
        selection: Selection = EVERYTHING,
        *,
        measures: Sequence[str] = (),
        count_at: CountAt = "run",
        total: bool = False,
    ) -> Summary:
        """Usage grouped by some keys. With no key there is one group, even of no jobs.

        With no `measures` it gives the usual ones. Asking for just those that are needed is quicker.
        """
        parts = [*(leaf("g:GroupBy", key) for key in by), *(leaf("g:Measure", name) for name in measures)]
        parts += [leaf("g:CountAt", count_at), leaf("g:Total", total)]
        return read_summary(self.connection.call(tag("g:SummarizeUsage", selection_xml(selection) + "".join(parts))))

    def running_jobs(self) -> list[RunningJob]:
        return list(map(read_running_job, self.connection.elements("RunningJob", "<g:GetRunningJobs/>")))

    def balances(self, project: str | Sequence[str] | None = None) -> list[Balance]:
        """The current grants that the caller may see, of one project, of several, or of all."""
        return self.balances_and_lapsed(project)[0]

    def balances_and_lapsed(
        self, project: str | Sequence[str] | None = None
    ) -> tuple[list[Balance], dict[str, datetime]]:
        """Also when the last grant ended, for each project that now has none."""
        names = [project] if isinstance(project, str) else project or ()
        reply = self.connection.call(tag("g:GetBalances", "".join(leaf("g:Project", name) for name in names)))
        return list(map(read_balance, reply.iterfind("{*}Balance"))), read_lapsed(reply)

    def benchmarks(self) -> list[Benchmark]:
        """Those of the clusters in the caller's view, by cluster and date."""
        return list(map(read_benchmark, self.connection.elements("Benchmark", "<g:GetBenchmarks/>")))

    def changes(self, cursor: str | None = None, limit: int | None = None) -> ChangePage:
        """The history's changes since a page's cursor, or from the beginning."""
        return read_change_page(
            self.connection.call(tag("g:GetChanges", leaf("g:Cursor", cursor) + leaf("g:Limit", limit)))
        )

    def statement(self, month: str, project: str | None = None) -> Statement:
        """The lines that the caller may see of a month such as 2026-03."""
        request = tag("g:GetStatement", leaf("g:Month", month) + leaf("g:Project", project))
        return read_statement(self.connection.call(request))

    def disclosure(self) -> Disclosure:
        [element] = self._values("Disclosure")
        return read_disclosure(element)

    def capacities(self) -> list[NodeCapacity]:
        return [read_capacity(element) for element in self._values(NODE_CAPACITY)]

    def _values(self, name: str) -> Iterator[Element]:
        return (element for element in self.get_property(name) if element.tag == G + name)


def _scalar(value: Element) -> float | str | bool:
    text = value.text or ""
    match value.get("type"):
        case "number":
            return float(text)
        case "boolean":
            return is_true(text)
    return text
