"""`guacs capacity`."""

import contextlib
import functools
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guacs.protocol.errors import GuacsError, InvalidValue, quoted
from guacs.runtime.options import Command, client_options, parsed_by
from guacs.runtime.signals import on_stop

if TYPE_CHECKING:
    from guacs.protocol.client import Client
    from mgmt_app.capacity.rules import Rules
    from mgmt_app.capacity.scheduler import Scheduler

_SECONDS = click.FloatRange(0, 86_400, min_open=True)
_AMOUNT_OF_MEMORY = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:I?B)?", re.IGNORECASE)
_UNITS = {"M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


@dataclass(frozen=True)
class _Run:
    client: "Client"
    zookeeper: str | None
    zookeeper_auth: str | None
    interval: float
    no_record: bool
    dry_run: bool
    once: bool
    restore: bool


def _parse_memory(text: str) -> int:
    amount = _AMOUNT_OF_MEMORY.fullmatch(text.strip())
    if not amount or float(amount[1]) == 0:
        raise InvalidValue(f"{quoted(text)} is not an amount of memory with its unit, such as 512M or 4G")
    return int(float(amount[1]) * _UNITS[amount[2].upper()])


def _loop_options(command: Command) -> Command:
    """Gives the command a `run`, and passes on the options that make its Rules."""

    @click.option("--min-cores", type=click.IntRange(0), default=1, show_default=True, metavar="N", help="The floor.")
    @click.option("--max-cores", type=click.IntRange(1), metavar="N", help="The ceiling.")
    @click.option(
        "--silent-after",
        type=_SECONDS,
        default=120,
        show_default=True,
        metavar="SECONDS",
        help="A node that has not reported for this long is silent.",
    )
    @click.option(
        "--when-silent",
        type=click.Choice(["restore", "hold", "floor"]),
        default="restore",
        show_default=True,
        help="A silent node gets its configured size, keeps its last, or is cut to the floor.",
    )
    @click.option(
        "--interval",
        type=_SECONDS,
        default=5,
        show_default=True,
        metavar="SECONDS",
        help="How often to check the scheduler and to retry. A node's report is acted on at once.",
    )
    @click.option("--dry-run", is_flag=True, help="Print the changes, and make none.")
    @click.option("--once", is_flag=True, help="Make one pass and end.")
    @click.option("--restore", is_flag=True, help="Undo every change and end.")
    @click.option("--no-record", is_flag=True, help="Send the service no samples for the console's charts.")
    @click.option("--zookeeper", metavar="HOST:PORT,...", help="Watch ZooKeeper instead of the service.")
    @click.option(
        "--zookeeper-auth", metavar="USER:PASSWORD", envvar="GUACS_ZOOKEEPER_AUTH", help="Or GUACS_ZOOKEEPER_AUTH."
    )
    @client_options
    @functools.wraps(command)
    def with_run(**options: Any) -> Any:
        for resource in ("cores", "memory"):
            ceiling = options.get(f"max_{resource}")
            if ceiling is not None and options[f"min_{resource}"] > ceiling:
                raise click.UsageError(f"--min-{resource} is above --max-{resource}")
        return command(run=_Run(**{name: options.pop(name) for name in _Run.__annotations__}), **options)

    return with_run


@click.group()
def capacity() -> None:
    """Keep a scheduler's nodes at the size that is really free.

    The nodes report through `guacs agent --capacity`. Running work is never stopped.
    """


@capacity.command()
@click.argument("resource_managers", metavar="URL...", nargs=-1, required=True)
@click.option("--yarn-user", metavar="NAME", help="Who to be, where YARN refuses anonymous requests.")
@click.option("--scale-memory", is_flag=True, help="Cut memory along with cores, for a YARN that counts only memory.")
@click.option("--grow", is_flag=True, help="Let a node exceed its configured size.")
@click.option(
    "--state",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the configured sizes are kept.  [default: ~/.local/state/guacs/capacity]",
)
@click.option(
    "--min-memory",
    metavar="SIZE",
    default="1G",
    show_default=True,
    callback=parsed_by(_parse_memory),
    help="The floor.",
)
@click.option("--max-memory", metavar="SIZE", callback=parsed_by(_parse_memory), help="The ceiling.")
@_loop_options
def yarn(
    run: _Run, resource_managers: tuple[str, ...], yarn_user: str | None, state: Path | None, **rules: Any
) -> None:
    """Resize YARN's nodes.

    URL is the ResourceManager's web address, such as http://rm.example.org:8088. With high availability, give each.
    """
    from mgmt_app.capacity.rules import Rules
    from mgmt_app.capacity.yarn import Yarn
    from mgmt_app.capacity.yarn_state import open_sizes

    with open_sizes(state, read_only=run.dry_run) as sizes:
        _reconcile(Yarn(resource_managers, yarn_user, sizes), Rules(**rules), run)


@capacity.command()
@click.option(
    "--drain-below",
    type=click.FloatRange(0, 100),
    default=50,
    show_default=True,
    metavar="PERCENT",
    help="Drain a node while its free memory is under this share of its RealMemory.",
)
@_loop_options
def slurm(run: _Run, drain_below: float, **rules: Any) -> None:
    """Reserve Slurm's busy cores, and drain nodes that lack memory.

    Run it as root or as SlurmUser, where scontrol and sinfo work.
    """
    from mgmt_app.capacity.rules import Rules
    from mgmt_app.capacity.slurm import Slurm

    _reconcile(Slurm(drain_below / 100), Rules(**rules), run)


def _reconcile(scheduler: "Scheduler[Any]", rules: "Rules", run: _Run) -> None:
    from mgmt_app.capacity.journal import log_note
    from mgmt_app.capacity.loop import Reconciler
    from mgmt_app.capacity.recording import Recorder
    from mgmt_app.capacity.sources import open_source

    reconciler = Reconciler(scheduler, dry_run=run.dry_run)
    if run.restore:
        _fail_on(reconciler.restore())
        return
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(contextlib.closing(open_source(run.client, run.zookeeper, run.zookeeper_auth)))
        recorder = (
            None if run.no_record or run.dry_run else stack.enter_context(contextlib.closing(Recorder(run.client)))
        )
        if run.once:
            _fail_on(reconciler.follow(source, rules, recorder))
            return
        stop = threading.Event()
        on_stop(lambda *_: stop.set())
        log_note(f"watching {run.zookeeper or run.client.url}")
        reconciler.watch(source, rules, recorder, run.interval, stop)
    if not run.dry_run:
        log_note("stopped; the nodes keep their sizes until a run with --restore")


def _fail_on(failures: list[str]) -> None:
    if failures:
        raise GuacsError("\n".join(failures))
