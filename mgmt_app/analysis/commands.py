"""`guacs analyze`."""

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import click

from guacs.protocol.errors import GuacsError, quoted
from guacs.runtime.options import client_options, output_option, selection_options

if TYPE_CHECKING:
    from guacs.protocol.client import Client
    from guacs.protocol.selection import Selection

_DEFAULT_LAST, _DEFAULT_LAST_FOR_LISTS = 20, 200


@click.command()
@selection_options
@click.option("--application", metavar="NAME", help="Only executions of this program, or jobs of this name.")
@click.option("--exit-code", type=int, help="Only executions or jobs that ended with this code.")
@click.option(
    "--last", type=click.IntRange(1, 1000), metavar="N", help="Only the last N allocations. Outside lists, 20."
)
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="Only this metric. May be repeated.")
@click.option("--level", type=click.Choice(["allocation", "execution", "node"]), help="What each row is about.")
@click.option("--compare", is_flag=True, help="Put the runs of --application side by side.")
@click.option("--idle", is_flag=True, help="List the allocations that left their cores idle.")
@click.option("--unbalanced", is_flag=True, help="List the allocations whose nodes worked unevenly.")
@output_option()
@client_options
def analyze(
    client: "Client",
    selection: "Selection",
    application: str | None,
    exit_code: int | None,
    last: int | None,
    metrics: tuple[str, ...],
    level: str | None,
    compare: bool,
    idle: bool,
    unbalanced: bool,
    to: str,
) -> None:
    """Tie jobs to what their nodes were doing. With --job, say why it was slow."""
    from guacs.protocol.correlation import Filters
    from guacs.protocol.monitoring import Monitoring
    from guacs.protocol.selection import choices
    from guacs.tabular.output import write_rows
    from mgmt_app.analysis import findings, printing, tables, waste
    from mgmt_app.analysis.job_ids import MAX_IDS, ids_meant
    from mgmt_app.analysis.periods import finished_pages, running_pages
    from mgmt_app.analysis.survey import survey

    if compare + idle + unbalanced > 1:
        raise click.UsageError("give only one of --compare, --idle and --unbalanced")
    if compare and not application:
        raise click.UsageError("--compare needs --application")
    is_list = idle or unbalanced
    if is_list and not (last or selection.since or selection.job or application or exit_code is not None):
        found = survey(client, client.disclosure(), selection, _DEFAULT_LAST_FOR_LISTS, None if idle else 1)
        write_rows(*(tables.idle_table(found.idle) if idle else tables.imbalance_table(found.unbalanced)), to)
        printing.warn(found.sampled)
        more = " --since reads them all." * (len(found.sampled) < found.coverage.finished + found.coverage.running)
        click.echo(f"{found.coverage.records} " * idle + found.coverage.samples + more, err=True)
        return
    if isinstance(selection.job, str):
        meant = ids_meant(client, selection, selection.job)
        if selection.job not in meant and 0 < len(meant) <= MAX_IDS:
            selection = replace(selection, job=tuple(meant))
    filters = Filters(
        selection=selection,
        application=application,
        exit_code=exit_code,
        last=last or (_DEFAULT_LAST_FOR_LISTS if is_list else _DEFAULT_LAST),
        metrics=waste.CPU_METRICS if is_list else metrics,
        points=1,
    )
    is_whole_period = is_list and selection.since and not last
    if is_whole_period:
        allocations, looked_at = [], 0
        for page in chain(running_pages(client, filters), finished_pages(client, filters)):
            listed = waste.idle_allocations(page) if idle else waste.unbalanced_allocations(page)
            kept = {id(each.allocation) for each in listed}
            allocations += [each for each in page if id(each) in kept or each.warnings]
            looked_at += len(page)
    else:
        allocations = Monitoring(client).correlate(filters)
        looked_at = len(allocations)
    allocations.reverse()
    if selection.job and not looked_at:
        jobs = " or ".join(map(quoted, choices(selection.job)))
        raise GuacsError(f"no job {jobs} matches, among those that you may see")
    if idle:
        write_rows(*tables.idle_table(waste.idle_allocations(allocations)), to)
    elif unbalanced:
        write_rows(*tables.imbalance_table(waste.unbalanced_allocations(allocations)), to)
    elif compare:
        runs = printing.runs_of(allocations)
        write_rows(*tables.side_by_side(runs, every_metric=bool(metrics), exact=to != "table"), to)
    elif selection.job:
        explained = [(each, findings.explain(each, findings.earlier_runs(client, each.record))) for each in allocations]
        printing.print_jobs(explained, to, level)
        return
    else:
        of_executions = application is not None or exit_code is not None
        if level is None and of_executions:
            items = printing.runs_of(allocations)
        else:
            items = printing.items_at(level or "allocation", allocations, within_executions=of_executions)
        printing.print_selection(items, to, every_metric=bool(metrics))
    printing.warn(allocations)
    more = "; --last takes more" if looked_at == filters.last and not (last or is_whole_period) else ""
    click.echo(f"Allocations looked at: {looked_at}{more}.", err=True)
