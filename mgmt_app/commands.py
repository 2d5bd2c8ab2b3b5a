"""`guacs query`, `watch`, `alerts` and `quota`."""

import math
import sys
import time
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guacs.protocol.errors import GuacsError, InvalidValue, counted, printable
from guacs.runtime.options import client_options, output_option, selection_options, where_option
from guacs.runtime.signals import until_interrupted
from mgmt_app.federation.options import end_with, federation_options

if TYPE_CHECKING:
    from guacs.protocol.client import Client
    from guacs.protocol.selection import Selection
    from mgmt_app.federation.sites import Federation

_FAILURE = 1
_HOURS = click.FloatRange(0, 1e15)


@click.command()
@click.argument("xpath", required=False)
@click.option("--limit", type=click.IntRange(0, 10**15), metavar="COUNT", help="Print no more than this.")
@click.option("--newest-first", is_flag=True, help="Begin with the last run to end. Not with an XPATH.")
@where_option
@output_option("ur", "parquet")
@selection_options
@client_options
def query(
    client: "Client",
    selection: "Selection",
    xpath: str | None,
    limit: int | None,
    newest_first: bool,
    where: str | None,
    to: str,
) -> None:
    """Print records of the history, or what an XPath finds.

    The prefix g is bound, and the filters apply before the XPath:

    \b
      guacs query "//g:JobHistory[g:Status='failed']" --since 2026-03
      guacs query "count(//g:JobHistory)"
      guacs query --since 2026 --to parquet > jobs.parquet
    """
    from guacs.tabular.output import write_records
    from mgmt_app.reports.query_results import print_results

    selection = replace(selection, where=where)
    if to == "parquet":
        if xpath is not None:
            raise click.UsageError("Parquet holds whole records, so an XPATH cannot go with it; use --where")
        if sys.stdout.isatty():
            raise click.UsageError("Parquet is not text; send it to a file, as in > jobs.parquet")
        sys.stdout.buffer.writelines(client.parquet(selection, newest_first=newest_first, limit=limit))
        sys.stdout.buffer.flush()
    elif xpath is None:
        records = client.records(selection, newest_first=newest_first, limit=limit)
        # A refusal must come before any header is printed.
        write_records(chain(list(islice(records, 1)), records), to)
    elif newest_first:
        raise click.UsageError("an XPath's results come in the document's order, so --newest-first cannot go with one")
    else:
        print_results(islice(client.query(xpath, selection), limit), to)


@click.command()
@click.argument("topics", metavar="TOPIC...", nargs=-1)
@click.option("--where", metavar="XPATH", help="Only events that meet this, such as \"g:UserName='alice'\".")
@click.option("--listen", metavar="URL", help="Have the service post to this address of ours, instead of polling it.")
@output_option("ur")
@client_options
def watch(client: "Client", topics: tuple[str, ...], where: str | None, listen: str | None, to: str) -> None:
    """Print notifications as they come.

    TOPIC is JobStarted, JobCurrentStatus, JobCompleted, JobAborted, JobFailed or NodeCapacity. With none, it takes all
    that you may see.
    """
    from guacs.protocol.feed import Feed
    from mgmt_app.reports.watching import print_notifications, topic_named

    try:
        names = list(dict.fromkeys(map(topic_named, topics)))
    except InvalidValue as error:
        raise click.BadParameter(str(error), param_hint="TOPIC") from None
    with until_interrupted(), Feed(client, names, where=where, listen=listen) as feed:
        click.echo(f"Subscribed to {', '.join(names) or 'every topic'} at {client.url}. Ctrl-C ends it.", err=True)
        print_notifications(feed, to)


@click.command()
@click.option("--follow", is_flag=True, help="Keep checking.")
@click.option("--interval", type=click.FloatRange(0.1, 86_400), default=60, show_default=True, metavar="SECONDS",
              help="Between checks, with --follow. A failed job brings the next one forward.")  # fmt: skip
@click.option("--all", "list_all", is_flag=True, help="List every alert that holds. Send and remember nothing.")
@click.option("--state", type=click.Path(dir_okay=False, path_type=Path), help="Where fired alerts are remembered.")
@output_option()
@federation_options
def alerts(
    federation: "Federation", follow: bool, interval: float, list_all: bool, state: Path | None, to: str
) -> None:
    """Tell of failing hosts, overlong and stale jobs, silence and quotas.

    Each alert fires once, with its evidence: here, and by the webhook and command of the federation file.
    """
    from mgmt_app.alerts.fired import FiredAlerts, default_path
    from mgmt_app.alerts.firing import Notifier, print_alert, print_header
    from mgmt_app.alerts.monitor import Monitor

    if list_all and follow:
        raise click.UsageError("--all lists the alerts once, so --follow cannot go with it")
    print_header(to)
    if list_all:
        checked = Monitor(federation).check()
        for alert in checked.value:
            print_alert(alert, to)
        if not checked.value and not checked.missing_sites:
            click.echo("No alerts.", err=True)
        return end_with(checked.gaps)
    with FiredAlerts(state or federation.settings.alerts.state or default_path(federation), federation) as fired:
        notifier = Notifier(federation, fired, to)
        if follow:
            with until_interrupted():
                click.echo(f"Watching {', '.join(federation.members)}. Ctrl-C ends it.", err=True)
                notifier.follow(interval)
            return None
        succeeded = notifier.fire()
    advice = "; --all lists them" if notifier.earlier else ""
    click.echo(f"Alerts: {notifier.new} new, {notifier.earlier} fired before and still holding{advice}.", err=True)
    raise click.exceptions.Exit(0 if succeeded else _FAILURE)


@click.group()
def quota() -> None:
    """Enforce the bank's grants and the quotas of a federation file."""


@quota.command("list")
@output_option()
@federation_options
def list_quotas(federation: "Federation", to: str) -> None:
    """Show how much of each quota is spent."""
    from guacs.tabular.output import write_rows
    from mgmt_app.quotas import quota_statuses

    _require_quotas(federation, ". `guacs balance` shows grants")
    statuses = quota_statuses(federation)
    rows = (
        (
            *(each.quota.user or each.quota.grid_id, each.quota.project, each.since, each.until, each.unit),
            each.quota.limit,
            *((each.used, int(each.percent)) if each.used or each.is_certain else (None, None)),
            each.verdict().value,
            round(each.reserved, 6),
        )
        for each in statuses
    )
    write_rows(
        ("User", "Project", "Since", "Until", "Unit", "Limit", "Used", "Percent", "Verdict", "Reserved"), rows, to
    )
    end_with(gap for each in statuses for gap in (*each.gaps, *each.notes))


def _hours(_: click.Context, __: click.Parameter, hours: float | None) -> Decimal | None:
    if hours is not None and math.isnan(hours):
        raise click.BadParameter("it is not a number")
    return None if hours is None else Decimal(str(hours))


@quota.command()
@click.option("--user", metavar="LOGIN", help="Who submits, as the home site knows them.")
@click.option("--grid-id", help="Who submits, as every site knows them.")
@click.option("--project", help="The project that the job would count against.")
@click.option("--core-hours", type=_HOURS, callback=_hours, help="What the job asks for, which must fit.")
@click.option("--gpu-hours", type=_HOURS, callback=_hours, help="The same. With 0, limits on GPU-hours do not apply.")
@click.option("--tasks", type=click.IntRange(1, 10**9), default=1, help="Of a job array. Each asks for those hours.")
@federation_options
def check(
    federation: "Federation",
    user: str | None,
    grid_id: str | None,
    project: str | None,
    core_hours: Decimal | None,
    gpu_hours: Decimal | None,
    tasks: int,
) -> None:
    """Answer by exit status whether a job may be submitted.

    The status is 0 only if the project's grants, and every quota that applies, are known to have room. It is 1 if one
    is spent, or if its sum could not be got. Standard output says why, in words for the job's owner.
    """
    from mgmt_app.enforcement.limits import Limit, grant_limits
    from mgmt_app.quotas import quota_statuses, quotas_of

    user, grid_id, project = ((each or "").strip() or None for each in (user, grid_id, project))
    if not (user or grid_id or project):
        raise click.UsageError("give --user, --grid-id or --project")
    if not project:
        _require_quotas(federation, ", or --project to check its grants")
    statuses = quota_statuses(federation, quotas_of(federation, user, grid_id, project))
    limits, notes = list(map(Limit.of_quota, statuses)), [note for each in statuses for note in each.notes]
    if project:
        granted = grant_limits(federation, project)
        limits += granted.value
        notes += [gap for gap in granted.gaps if not gap.loses_site]
    each_task = {"CoreHours": core_hours, "GpuHours": gpu_hours, "Jobs": Decimal(1)}
    wanted = {measure: tasks * amount for measure, amount in each_task.items() if amount is not None}
    verdicts = [limit.judge(wanted) for limit in limits if limit.applies_to(wanted)]
    click.echo("\n".join(printable(reason) for _, reason in verdicts) or "No quota applies.")
    end_with(notes)
    if not all(fits for fits, _ in verdicts):
        raise click.exceptions.Exit(_FAILURE)


@quota.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--follow", is_flag=True, help="Keep it up to date.")
@click.option("--interval", type=click.FloatRange(0.1, 86_400), default=30, show_default=True, metavar="SECONDS",
              help="Between updates, with --follow.")  # fmt: skip
@click.option("--grace", type=click.IntRange(1, 10**9), default=3600, show_default=True, metavar="SECONDS",
              help="How long a limit's last figures hold while it cannot be checked.")  # fmt: skip
@click.option("--when-away", type=click.Choice(["refuse", "keep", "allow"]), default="refuse", show_default=True,
              help="After that: refuse the jobs under it, keep to those figures, or allow them all.")  # fmt: skip
@federation_options
def sync(federation: "Federation", file: Path, follow: bool, interval: float, grace: int, when_away: str) -> None:
    """Write the room that grants and quotas leave to FILE, for Slurm's job_submit.lua."""
    from mgmt_app.enforcement.syncing import Sync

    if follow and grace < 2 * interval:
        raise click.UsageError("--grace must be at least twice --interval, or the figures would expire between updates")
    if not file.parent.is_dir():
        raise GuacsError(f"there is no folder {file.parent}; make it first")
    told: list[str] = []
    with until_interrupted():
        while True:
            done = Sync(federation, file, when_away, grace)
            summary = [] if done.doubts else [f"{file} is up to date, with {counted(len(done.lines), 'limit')}."]
            news = list(dict.fromkeys([*done.doubts, *done.notes, *summary]))
            for message in (each for each in news if each not in told):
                click.echo(printable(message), err=True)
            if not follow:
                raise click.exceptions.Exit(_FAILURE if done.doubts else 0)
            told = news
            time.sleep(interval)


def _require_quotas(federation: "Federation", advice: str) -> None:
    if not federation.settings.quotas:
        raise GuacsError(f"there are no quotas; give --federation a file with [[quota]] tables{advice}")
