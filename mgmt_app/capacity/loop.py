"""Brings a scheduler into line with what its nodes report. Each pass starts from what the scheduler shows now."""

import threading
import time
from typing import Generic

from guacs.protocol.errors import ServiceUnavailable
from mgmt_app.capacity.journal import Troubles, log_change, log_note
from mgmt_app.capacity.recording import Recorder
from mgmt_app.capacity.reports import Reports
from mgmt_app.capacity.rules import Rules, Target
from mgmt_app.capacity.scheduler import NodeT, Scheduler, SchedulerError, Size
from mgmt_app.capacity.sources import Source

_STOP_CHECK_SECONDS = 0.4


class Reconciler(Generic[NodeT]):
    """Its passes return a message for each failure. One node's failure does not keep the others waiting."""

    def __init__(self, scheduler: Scheduler[NodeT], *, dry_run: bool) -> None:
        self._scheduler, self._dry_run = scheduler, dry_run
        self._reports = Reports()
        self._proposed: dict[str, Size] = {}
        self._unheard: set[str] = set()

    def restore(self) -> list[str]:
        failures: list[str] = []
        for node in self._scheduler.nodes():
            self._apply(node, Target(node.configured, "restored"), failures)
        return failures

    def follow(self, source: Source, rules: Rules, recorder: Recorder | None) -> list[str]:
        try:
            capacities, failures = source.read()
        except ServiceUnavailable as error:
            capacities, failures = [], [str(error)]
        self._reports.update(capacities)
        try:
            nodes = self._scheduler.nodes()
        except SchedulerError as error:
            return [*failures, str(error)]
        for node in nodes:
            report = self._reports.find(node.hosts)
            silence = self._reports.silence(report)
            if report is None and not failures and node.name not in self._unheard:
                self._unheard.add(node.name)
                log_note(f"{node.name} has not reported yet; it needs guacs agent --capacity, as {node.hosts[0]}")
            target = rules.target(node, report.free if report else None, silence)
            granted = self._apply(node, target, failures) if target else node.granted
            if recorder and report:
                free = report.free if silence < rules.silent_after else None
                recorder.add(report.capacity.host, node.configured, free, granted)
        if recorder:
            recorder.send()
        return failures

    def watch(
        self, source: Source, rules: Rules, recorder: Recorder | None, interval: float, stop: threading.Event
    ) -> None:
        troubles = Troubles(f"trying again every {interval:g} s", "working again")
        while not stop.is_set():
            troubles.update(self.follow(source, rules, recorder))
            due = time.monotonic() + interval
            while not stop.is_set() and (left := due - time.monotonic()) > 0:
                if source.wait(min(left, _STOP_CHECK_SECONDS)):
                    break

    def _apply(self, node: NodeT, target: Target, failures: list[str]) -> Size:
        """What the node is granted afterwards."""
        size = self._scheduler.nearest(node, target.size)
        proposed_before, self._proposed[node.name] = self._proposed.get(node.name), size
        if size == node.granted:
            return size
        if self._dry_run:
            if size != proposed_before:
                log_change(node, size, target.reason, dry_run=True)
            return node.granted
        try:
            self._scheduler.grant(node, size)
        except SchedulerError as error:
            failures.append(f"{node.name}: {error}")
            return node.granted
        log_change(node, size, target.reason, dry_run=False)
        return size
