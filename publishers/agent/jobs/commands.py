"""`guacs allocation`: for a scheduler whose logs no publisher reads."""

import os
from pathlib import Path
from typing import Any

import click

from guacs.protocol.errors import GuacsError, quoted
from guacs.runtime.options import Command
from publishers.agent.jobs.schedulers import Job, own_job
from publishers.agent.options import (
    connect,
    connection_options,
    pairs_option,
    parameter_option,
    source_option,
    state_option,
)

_FIELD_OF_OPTION = {"user": "UserName", "hosts": "ExecHost", "processors": "Processors", "exit_code": "ExitCode"}


@click.group()
def allocation() -> None:
    """Report from a prolog or an epilog, or remove a wrong entry."""


def _job_options(command: Command) -> Command:
    job = click.option("--job", help="The JobId, if the scheduler's variables do not give it.")
    return job(source_option(state_option(connection_options(command))))


def _record_options(command: Command) -> Command:
    for option in (
        parameter_option,
        pairs_option("--field", "fields", "Any field of the record, such as Queue=long. May be repeated."),
        click.option("--processors", metavar="N", help="The cores that it holds."),
        click.option("--hosts", help="Its nodes, such as n[01-04],m7."),
        click.option("--user", help="Its UserName."),
    ):
        command = option(command)
    return command


@allocation.command()
@_record_options
@_job_options
def start(**options: Any) -> None:
    """An allocation has begun. Call it once for each job, from the prolog."""
    _report(is_end=False, **options)


@allocation.command()
@click.option("--exit-code", metavar="N", help="Other than 0, it makes the Status failed.")
@_record_options
@_job_options
def end(**options: Any) -> None:
    """An allocation has ended. Call it from the epilog, on the host and with the --state of the prolog."""
    _report(is_end=True, **options)


@allocation.command()
@click.option("--execution", metavar="ID", help="Remove only this execution.")
@_job_options
def remove(job: str | None, source: str | None, execution: str | None, state: Path | None, service: Any) -> None:
    """Remove a wrong entry: an execution, or an allocation that has not ended."""
    from guacs.protocol.monitoring import Monitoring

    job_id, source = _named(job, source)
    with connect(service) as client:
        if not Monitoring(client).remove(job_id, source=source, execution_id=execution):
            what = f"execution {quoted(execution)} of " if execution else "open "
            where = f"the Source {quoted(source)}" if source else "your own Source"
            raise GuacsError(f"{where} has no {what}job {quoted(job_id)} that you may remove; check --source")
    click.echo("Removed.", err=True)


def _named(job: str | None, source: str | None) -> tuple[str, str | None]:
    around = own_job() or Job("", None)
    if not (job or around.id):
        raise click.UsageError("no scheduler's variable names the job; give --job")
    return job or around.id, source or around.scheduler


def _report(is_end: bool, job: str | None, source: str | None, state: Path | None, service: Any, **given: Any) -> None:
    from publishers.agent.jobs import allocations
    from publishers.agent.spool import Spool

    texts = {name: given[option] for option, name in _FIELD_OF_OPTION.items() if given.get(option)}
    texts["JobId"], texts["Source"] = _named(job, source)
    record = allocations.described(texts | given["fields"], os.environ)
    spool = Spool(state, "allocations", service["url"], allocations.warn)
    times = allocations.Times(spool.folder, record)
    event = allocations.end_event(record, times.recall()) if is_end else allocations.start_event(record)
    if is_end and event.record.wall_time is None:
        allocations.warn("its start was not reported from here, so it has no WallTime; give --field StartTime=TIME")
    times.note(event.record)
    with connect(service) as client:
        allocations.report(client, event, given["parameters"], spool)
