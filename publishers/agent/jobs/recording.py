"""Report a command that `guacs run` started. Whatever goes wrong here is a warning, and never the command's trouble."""

import getpass
import os
import shlex
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from guacs.protocol.client import Client
from guacs.protocol.errors import GuacsError, ServiceUnavailable
from guacs.protocol.events import Event, Topic
from guacs.protocol.executions import AllocationParameters, Execution
from guacs.protocol.record import Record
from guacs.protocol.wire.executions import entry_xml
from guacs.protocol.wire.markup import tag
from guacs.protocol.wire.records import event_xml
from publishers.agent.jobs.wrapper import Child, Ending
from publishers.agent.meters.processes import ResidentTogether
from publishers.agent.spool import Spool

_SECONDS_TO_REPORT = 3
_FIRST_PAUSE = 1.0
_MAX_COMMAND = 65_536
_FILES_PER_RUN = 50


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is recorded. With `is_own_job` the command is the whole allocation too."""

    command: Sequence[str]
    job_id: str
    is_own_job: bool
    reports_status: bool
    execution_id: str
    host: str
    source: str | None
    name: str | None
    project: str | None
    processors: int | None
    parameters: Mapping[str, str]


def requests_for(events: Sequence[Event], entries: Sequence[Execution | AllocationParameters]) -> list[str]:
    values = "".join(map(event_xml, events))
    requests = [values and tag("rp:SetResourceProperties", tag("rp:Update", values))]
    requests += [tag("g:AddExecutions", "".join(map(entry_xml, entries))) if entries else ""]
    return [request for request in requests if request]


class Recorder(threading.Thread):
    def __init__(self, subject: Subject, child: Child, connect: Callable[[], Client], url: str, interval: float):
        super().__init__(daemon=True)
        self._subject, self._child, self._connect, self._interval = subject, child, connect, interval
        self._spool = Spool(None, "jobs", url, _warn)
        self._ended, self._is_settled = threading.Event(), False
        self._trouble = f"{url} did not answer in {_SECONDS_TO_REPORT} seconds"
        self._final: list[str] = []
        self._use, self._resident = Record(cpu_time=0.0), ResidentTogether()
        self._start = _moment(child.started)
        self._application = subject.name or Path(subject.command[0]).name

    def finish(self, ending: Ending) -> None:
        """Wait a few seconds at most. What the service has not taken by then is left for a later run to send."""
        use = self._use._replace(
            cpu_time=round(max(ending.cpu or 0, self._use.cpu_time or 0), 3),
            resident_memory=max(ending.resident or 0, self._use.resident_memory or 0) or None,
            wall_time=ending.seconds,
            end_time=max(self._start, _moment(ending.time)),
            exit_code=ending.status if ending.status >= 0 else 128 - ending.status,
            disk=ending.disk,
        )
        end = use.filled_from(self._job())._replace(
            status="failed" if ending.status else "completed",
            end_reason="signal" if ending.status < 0 else "exit",
            exit_code=ending.status if ending.status >= 0 else None,
        )
        self._final = requests_for([Event.ended(end)] * self._subject.is_own_job, [self._execution(use)])
        self._ended.set()
        self.join(_SECONDS_TO_REPORT)
        if not self._is_settled:
            try:
                self._spool.keep(self._final)
                _warn(f"{self._trouble}; the record waits in {self._spool.folder} for the next `guacs run`")
            except OSError as error:
                _warn(f"{self._trouble}, and {error.filename}: {error.strerror}; this run is not recorded")

    def run(self) -> None:
        try:
            client = self._connect()
            self._follow(client)
            for request in self._final:
                client.connection.call(request)
            self._is_settled = True
            self._spool.send(client, _FILES_PER_RUN)
        except ServiceUnavailable as error:
            self._trouble = str(error)
        except (GuacsError, OSError) as error:
            self._is_settled = True
            _warn(f"{error}; this run is not recorded")

    def _follow(self, client: Client) -> None:
        subject, pause = self._subject, min(_FIRST_PAUSE, self._interval)
        is_opened = False
        while not self._ended.is_set():
            self._measure()
            with suppress(GuacsError):  # the last report meets the same trouble, and tells of it
                if not is_opened:
                    self._spool.send(client, _FILES_PER_RUN)
                    if subject.is_own_job:
                        client.publish([Event(Topic.STARTED, self._job())])
                [request] = requests_for([], [self._execution(self._use)])
                is_known = client.connection.call(request).get("waiting") == "0"
                # To report on a job that is not known yet would claim its scheduler's Source.
                if is_opened and is_known and subject.reports_status:
                    client.publish([Event(Topic.CURRENT_STATUS, self._status())])
                is_opened = True
            self._ended.wait(pause)
            pause = min(2 * pause, self._interval)

    def _measure(self) -> None:
        cpu = virtual = 0
        resident = {}
        with suppress(psutil.Error):
            root = psutil.Process(self._child.pid) if self._child.pid else None
            for process in [root, *root.children(recursive=True)] if root else []:
                with suppress(psutil.Error), process.oneshot():
                    times, sizes = process.cpu_times(), process.memory_info()
                    cpu += round(1000 * (times.user + times.system + times.children_user + times.children_system))
                    resident[process.pid], virtual = sizes.rss, virtual + sizes.vms
        self._use = Record(
            cpu_time=max(cpu / 1000, self._use.cpu_time or 0),
            resident_memory=max(self._resident.of(resident), self._use.resident_memory or 0) or None,
            memory=max(virtual, self._use.memory or 0) or None,
        )

    def _status(self) -> Record:
        subject = self._subject
        seconds = self._child.seconds if subject.is_own_job else None
        return self._use._replace(job_id=subject.job_id, source=subject.source, wall_time=seconds)

    def _job(self) -> Record:
        subject = self._subject
        return Record(
            job_id=subject.job_id,
            job_name=self._application,
            user_name=_login(),
            project_name=subject.project,
            exec_host=subject.host,
            start_time=self._start,
            processors=subject.processors or 1,
            num_nodes=1,
            source=subject.source,
            command=shlex.join(subject.command)[:_MAX_COMMAND],
        )

    def _execution(self, use: Record) -> Execution:
        subject = self._subject
        return Execution(
            job_id=subject.job_id,
            source=subject.source,
            execution_id=subject.execution_id,
            application=self._application,
            arguments=shlex.join(subject.command[1:])[:_MAX_COMMAND] or None,
            start_time=self._start,
            end_time=use.end_time,
            exit_code=use.exit_code,
            processors=subject.processors,
            cpu_time=use.cpu_time,
            resident_memory=use.resident_memory,
            parameters=subject.parameters,
        )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _warn(message: str) -> None:
    with suppress(OSError):
        print(f"guacs run: warning: {message}", file=sys.stderr, flush=True)
