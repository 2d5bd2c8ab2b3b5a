"""Made-up jobs and samples, recent enough not to be thinned."""

import time
from datetime import UTC, datetime, timedelta

from guacs.protocol.correlation import Filters
from guacs.protocol.events import Event, Topic
from guacs.protocol.executions import Execution
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from guacs.protocol.samples import Sample
from guacs.protocol.selection import Selection

_ORIGIN = int(time.time()) // 3600 * 3600 - 86_400


def at(seconds):
    return datetime.fromtimestamp(_ORIGIN + seconds, UTC)


def job(job_id, start, end, hosts="n1", user="alice", **fields):
    """An end, or with no `end` a start."""
    fields = {"source": "slurm", "job_id": job_id, "user_name": user, "exec_host": hosts, **fields}
    if end is None:
        return Event(Topic.STARTED, Record(start_time=at(start), **fields))
    fields = {"status": "completed", "wall_time": end - start, **fields}
    return Event.ended(Record(start_time=at(start), end_time=at(end), **fields))


def execution(job_id, name, start, end=None, **fields):
    times = {"start_time": at(start), "end_time": end and at(end)}
    return Execution(job_id=job_id, source="slurm", execution_id=name, **times, **fields)


def steady(host, metric, value, start, end, step=10, job_id=None):
    return [Sample(host, at(second), metric, value, step, job_id) for second in range(start + step, end + 1, step)]


def correlated(client, job_id, **filters):
    [allocation] = Monitoring(client).correlate(Filters(selection=Selection(job=job_id), **filters))
    return allocation


def means(node, metric):
    return [point.mean for series in node.series if series.metric == metric for point in series.points]


def recent(client, host, *metrics):
    """What a host has sent in the last hour, by metric, with a point for each sample."""
    now = datetime.now(UTC)
    found = Monitoring(client).host_series(host, now - timedelta(hours=1), now + timedelta(minutes=1), metrics, 4000)
    return {series.metric: series.points for series in found}
