"""Keep the simulated campaign going: jobs start, report and end as their times come."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.events import Event, Topic
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from mgmt_app.demo.campaign import Campaign, Job
from mgmt_app.demo.readings import readings

_SECONDS_BETWEEN_ARRIVALS = 2.5
# Arrivals thin out, or an afternoon of them would bury the month's pattern.
_SECONDS_TO_HALF_PACE = 300
_SECONDS_BETWEEN_REPORTS = 60
_SECONDS_BETWEEN_READINGS = 5
_KNOWN_AT_END = ("end_time", "status", "end_reason", "exit_code", "wall_time", "cpu_time", "disk", "network", "energy")


class LiveJobs:
    def __init__(self, campaign: Campaign, under_way: list[Job], publishers: Mapping[str, Client]) -> None:
        self._campaign, self._publishers = campaign, publishers
        self._running: list[Job] = []
        self._unsent: defaultdict[str, list[Event]] = defaultdict(list)
        self._began = self._next_arrival = self._next_report = time.monotonic()
        self._read_at = campaign.now
        for job in under_way:
            self._start(job)

    def step(self) -> None:
        """Send what has happened since the last step. A site that was stopped gets its events when it is back."""
        now, clock = datetime.now(UTC), time.monotonic()
        if clock >= self._next_arrival:
            self._start(self._campaign.arrival(now))
            self._next_arrival = clock + _SECONDS_BETWEEN_ARRIVALS * (1 + (clock - self._began) / _SECONDS_TO_HALF_PACE)
        self._take_readings(now)
        for job in [job for job in self._running if (job.record.end_time or now) <= now]:
            self._running.remove(job)
            self._unsent[job.site].append(Event.ended(job.record))
        if clock >= self._next_report:
            self._next_report = clock + _SECONDS_BETWEEN_REPORTS
            for site, record in self._running:
                self._unsent[site].append(Event(Topic.CURRENT_STATUS, _progress(record, now)))
        for site, events in self._unsent.items():
            with suppress(ServiceUnavailable):
                self._publishers[site].publish(events)
                events.clear()

    def _take_readings(self, now: datetime) -> None:
        step = timedelta(seconds=_SECONDS_BETWEEN_READINGS)
        # After a laptop's sleep there is a gap, as there would be on real nodes.
        since = max(self._read_at, now.replace(microsecond=0) - 60 * step)
        if (steps := (now - since) // step) > 0:
            self._read_at = since + steps * step
            for site, client in self._publishers.items():
                with suppress(ServiceUnavailable):
                    Monitoring(client).add_samples(readings(site, self._running, since, now, _SECONDS_BETWEEN_READINGS))

    def _start(self, job: Job) -> None:
        self._running.append(job)
        started = _unfinished(job.record)._replace(memory=None, resident_memory=None)
        self._unsent[job.site].append(Event(Topic.STARTED, started))


def _unfinished(record: Record) -> Record:
    return Record(**{name: value for name, value in record._asdict().items() if name not in _KNOWN_AT_END})


def _progress(record: Record, now: datetime) -> Record:
    elapsed = round((now - (record.start_time or now)).total_seconds())
    cpu_time = round((record.cpu_time or 0) * elapsed / (record.wall_time or 1), 1)
    return _unfinished(record)._replace(wall_time=elapsed, cpu_time=cpu_time)
