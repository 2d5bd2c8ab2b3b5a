"""Take what agents, prologs and `guacs run` report."""

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from guacs.operations.call import Call
from guacs.protocol.errors import quoted
from guacs.protocol.events import Topic
from guacs.protocol.executions import AllocationParameters, Execution
from guacs.protocol.properties import EXECUTION, NODE_SAMPLES
from guacs.protocol.samples import Sample, SampleReceipt
from guacs.protocol.values import format_time
from guacs.protocol.view import Action
from guacs.store.monitoring.executions import Writer, remove_execution, remove_open_run, store_executions
from guacs.store.monitoring.samples import DAY, store_samples


def require_a_sampler(call: Call) -> None:
    call.require(Action.WRITE, NODE_SAMPLES)


def add_samples(call: Call, samples: Iterable[Sample], senders_now: datetime | None, receipt: SampleReceipt) -> None:
    """The receipt also counts the samples that could not be read."""
    require_a_sampler(call)
    now = time.time()
    if senders_now:
        receipt.skew = int(senders_now.timestamp()) - int(now)
    timely = list(_timely(samples, now, call.context.samples.keep_days, receipt))
    with call.context.database.write() as connection:
        store_samples(connection, timely, receipt)


def _timely(samples: Iterable[Sample], now: float, keep_days: int, receipt: SampleReceipt) -> Iterator[Sample]:
    for sample in samples:
        age = now - sample.time.timestamp()
        if -DAY <= age <= keep_days * DAY:
            yield sample
        else:
            cause = "over a day ahead; set its clock" if age < 0 else f"older than the {keep_days} days that are kept"
            receipt.reject(f"{quoted(sample.host)}: {format_time(sample.time)} is {cause}")


def require_a_recorder(call: Call) -> Writer:
    return Writer(call.caller.name, call.caller.user, call.require(Action.WRITE, EXECUTION))


def add_executions(call: Call, entries: Collection[Execution | AllocationParameters]) -> int:
    """Returns how many wait for their job."""
    writer, database = require_a_recorder(call), call.context.database
    call.context.limits.check_batch(len(entries), "entries")
    sourced = [entry if entry.source else replace(entry, source=writer.name) for entry in entries]
    with database.write() as connection:
        return store_executions(connection, database, sourced, writer)


def remove_entry(call: Call, job_id: str, source: str | None, execution_id: str | None) -> int:
    """One execution or, with no id, the job's open run. Returns how many were removed."""
    writer = require_a_recorder(call)
    if execution_id is None:
        call.require(Action.WRITE, Topic.STARTED)
    with call.context.database.write() as connection:
        if execution_id:
            return remove_execution(connection, job_id, source or writer.name, execution_id, writer)
        return remove_open_run(connection, job_id, source or writer.name, writer.name)
