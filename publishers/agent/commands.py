"""`guacs agent` and `guacs run`."""

import os
import re
import socket
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guacs.runtime.options import client_options
from publishers.agent.capacity.options import CapacitySettings, capacity_options
from publishers.agent.jobs.schedulers import OWN_JOB, Job, own_job
from publishers.agent.options import connect, connection_options, parameter_option, source_option, state_option

if TYPE_CHECKING:
    from guacs.protocol.client import Client

_DEFAULT_INTERVAL, _DEFAULT_FOR_GANGLIA = 3, 15
_READINGS_PER_REQUEST, _MAX_HOLD = 5, 60
_GMOND_PORT = 8649

_host_option = click.option(
    "--host",
    envvar="GUACS_HOST",
    default=socket.gethostname,
    metavar="NAME",
    help="This node's name in the scheduler, if not its host name. Or GUACS_HOST.",
)


def _address(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    parts = re.fullmatch(r"(?:\[(.+)\]|([^:/\s]+))(?::(\d{1,5}))?", text.strip())
    if not parts or int(parts[3] or 0) > 65_535:
        raise click.BadParameter(f"give a host and a port, such as 127.0.0.1:{_GMOND_PORT}")
    return parts[1] or parts[2], int(parts[3] or _GMOND_PORT)


def _group_pattern(_context: click.Context, _option: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        pattern = None if text is None else re.compile(text)
    except re.error as error:
        raise click.BadParameter(f"it is not a regular expression: {error}") from None
    if pattern and pattern.groups != 1:
        raise click.BadParameter("it needs one pair of parentheses, around the job's id")
    return pattern


@click.command()
@click.option(
    "--interval",
    type=click.FloatRange(0, 3600, min_open=True),
    metavar="SECONDS",
    help="Between samples, which are whole seconds apart: 3, or 15 from Ganglia.",
)
@click.option(
    "--send-every",
    type=click.FloatRange(0.1, 3600),
    metavar="SECONDS",
    help="Between requests: five intervals, and at most 60.",
)
@_host_option
@click.option("--per-core", is_flag=True, help="Also send each core's CPU, as cpu.0, cpu.1 and so on.")
@click.option("--no-jobs", is_flag=True, help="Do not attribute use to the jobs on this node.")
@click.option("--no-node", is_flag=True, help="Do not measure the whole node, as when Prometheus does.")
@click.option("--job-cgroup", metavar="REGEX", callback=_group_pattern, help="A job's control group. Slurm's is known.")
@source_option
@click.option("--metrics-command", metavar="COMMAND", multiple=True, help="Prints lines of a name and a number.")
@click.option("--metrics-file", metavar="PATH", multiple=True, type=click.Path(path_type=Path), help="Has such lines.")
@click.option("--ganglia", metavar="HOST[:PORT]", callback=_address, help="Send a gmond's or gmetad's hosts instead.")
@click.option("--ganglia-metric", metavar="NAME", multiple=True, help="Also pass on this metric of Ganglia's.")
@state_option
@capacity_options
@client_options
def agent(
    client: "Client",
    capacity: CapacitySettings | None,
    interval: float | None,
    send_every: float | None,
    host: str,
    state: Path | None,
    **chosen: Any,
) -> None:
    """Send this node's samples, and each job's share of them."""
    from dataclasses import replace

    from publishers.agent import agent as running
    from publishers.agent.meters.measures import Measures
    from publishers.agent.outbox import Outbox
    from publishers.agent.spool import Spool

    if chosen["ganglia_metric"] and not chosen["ganglia"]:
        raise click.UsageError("--ganglia-metric needs --ganglia")
    warn, tasks = running.Warnings(), []
    outbox = Outbox(client, Spool(state, "samples", client.url, warn), warn)
    if meters := Measures(**chosen).meters(host, warn):
        step = max(1, round(interval or (_DEFAULT_FOR_GANGLIA if chosen["ganglia"] else _DEFAULT_INTERVAL)))
        pause = send_every or min(_READINGS_PER_REQUEST * (interval or step), _MAX_HOLD)
        tasks += running.sampling_tasks(meters, outbox, step, pause, warn)
        click.echo(f"Sampling every {step} s, for {client.url}", err=True)
    if capacity:
        from publishers.agent.capacity.reporting import report_capacity

        named = capacity if host == socket.gethostname() else replace(capacity, host=host)
        tasks.append(partial(report_capacity, named, client, interval=interval))
    if not tasks:
        raise click.UsageError("--no-node and --no-jobs leave nothing to send")
    try:
        running.run_tasks(tasks)
    finally:
        outbox.save()


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--allocation", "job_id", metavar="JOB", help="The job that this runs in, if no variable names it.")
@click.option("--name", help="The application's name, if not the program's.")
@click.option("--project", help="The ProjectName of a job of its own.")
@click.option("--processors", type=click.IntRange(1), metavar="N", help="Its cores. A job of its own has 1 by default.")
@parameter_option
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 3600),
    default=30,
    metavar="SECONDS",
    help="The longest time between reports of progress.",
    show_default=True,
)
@_host_option
@source_option
@connection_options
def run(
    command: tuple[str, ...], job_id: str | None, source: str | None, interval: float, service: Any, **given: Any
) -> None:
    """Run a command and record it.

    It is an execution of the job that it is in, or else a job of its own. It runs whether or not the service answers,
    and its exit status becomes this one's.
    """
    from publishers.agent.jobs.wrapper import Child, end_like

    if not command[0]:
        raise click.UsageError("the command's name is empty")
    around, unique = own_job(), f"run-{os.urandom(6).hex()}"
    job = Job(job_id, around.scheduler if around else None) if job_id else around
    environment = {**os.environ, **({} if around else {OWN_JOB: job.id if job else unique})}
    child = Child(command, environment | ({"GUACS_SOURCE": source} if source else {}))

    recorder = None
    try:
        # The command is running by now, so it does not wait for these imports.
        from publishers.agent.jobs.recording import Recorder, Subject

        subject = Subject(
            command=command,
            job_id=job.id if job else unique,
            is_own_job=job is None,
            # Within another `guacs run`, that one sees the whole tree.
            reports_status=around is None or around.scheduler is not None,
            execution_id=unique,
            source=source or (job.scheduler if job else None),
            **given,
        )
        recorder = Recorder(subject, child, partial(connect, service), service["url"], interval)
        recorder.start()
    except Exception as error:
        recorder = None
        click.echo(f"guacs run: warning: this run is not recorded: {error}", err=True)
    ending = child.wait()
    try:
        if recorder:
            recorder.finish(ending)
    finally:
        end_like(ending.status)
