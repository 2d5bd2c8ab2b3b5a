"""What `guacs analyze` prints."""

import sys
from collections.abc import Sequence

from guacs.protocol.correlation import Allocation
from guacs.protocol.errors import printable
from guacs.protocol.values import format_time
from guacs.tabular.output import write_rows
from mgmt_app.analysis import tables
from mgmt_app.analysis.findings import Finding, caveats
from mgmt_app.analysis.levels import Item, of_allocation, of_executions, of_nodes

Explained = tuple[Allocation, list[Finding]]


def items_at(level: str, allocations: Sequence[Allocation], *, within_executions: bool = False) -> list[Item]:
    """With `within_executions`, a node is seen during each of the executions that the filters chose."""
    if level == "allocation":
        return [of_allocation(each) for each in allocations]
    if level == "execution":
        return [item for each in allocations for item in of_executions(each)]
    parents = runs_of(allocations) if within_executions else items_at("allocation", allocations)
    return [node for parent in parents for node in of_nodes(parent)]


def runs_of(allocations: Sequence[Allocation]) -> list[Item]:
    """Each execution, and each job that has none."""
    return [item for each in allocations for item in of_executions(each) or [of_allocation(each)]]


def print_selection(items: Sequence[Item], to: str, *, every_metric: bool) -> None:
    if to != "table":
        rows = [row for item in items for row in tables.item_rows(item)]
        write_rows(tables.COLUMNS, [*rows, *tables.selection_rows(items)], to)
    elif items:
        write_rows(*tables.side_by_side(items, every_metric=every_metric, exact=False), to)
        heading = f"Over these {len(items)} {items[0].level}s, each counting once"
        _section(heading, tables.readable(list(tables.selection_rows(items))))


def print_jobs(jobs: Sequence[Explained], to: str, level: str | None) -> None:
    if to == "table":
        for index, (allocation, findings) in enumerate(jobs):
            print("\n" * bool(index), end="")
            _print_job(allocation, findings, level)
        return
    rows = []
    for allocation, findings in jobs:
        job_id = allocation.record.job_id
        rows += [tables.Row("finding", job_id, figure=each.topic, note=each.text) for each in findings]
        for name in [level] if level else ["allocation", "execution", "node"]:
            rows += [row for item in items_at(name, [allocation]) for row in tables.item_rows(item)]
    write_rows(tables.COLUMNS, rows, to)


def warn(allocations: Sequence[Allocation]) -> None:
    """Once each: what could not be read, and clocks that are off."""
    clocks = (each.text for allocation in allocations for each in caveats(allocation) if each.topic == "Clock")
    for text in dict.fromkeys([*(warning for each in allocations for warning in each.warnings), *clocks]):
        print(f"warning: {printable(text)}", file=sys.stderr)


def _print_job(allocation: Allocation, findings: list[Finding], level: str | None) -> None:
    record, whole = allocation.record, of_allocation(allocation)
    known = {
        "name": record.job_name,
        "user": record.user_name,
        "source": record.source,
        "started": record.start_time and format_time(record.start_time),
        "on": record.exec_host,
    }
    about = ", ".join(f"{name} {value}" for name, value in [*known.items(), *allocation.parameters.items()] if value)
    print(printable(f"Job {record.job_id}: {about}"), end="\n\n")
    for finding in findings:
        print(f"{'!' if finding.notable else ' '} {finding.topic:<15} {printable(finding.text)}")
    if whole.usage and level in (None, "allocation"):
        heading = f"Allocation, per node of its {len(whole.nodes)}" if len(whole.nodes) > 1 else "Allocation"
        _section(heading, tables.readable(list(tables.item_rows(whole, figures=False))))
    if allocation.executions and level in (None, "execution"):
        _parts("Executions", of_executions(allocation), in_full=bool(level))
    if whole.usage and (level == "node" or (level is None and len(whole.nodes) > 1)):
        _parts("Nodes", of_nodes(whole), in_full=bool(level))


def _parts(heading: str, items: list[Item], *, in_full: bool) -> None:
    names, rows = tables.side_by_side(items, every_metric=False, exact=False)
    of_the_job = {"JobId", "UserName", *(("Application", "StartTime", "ExitCode", "Seconds") if items[0].node else ())}
    kept = [index for index, name in enumerate(names) if name not in of_the_job]
    _section(heading, ([names[index] for index in kept], [[row[index] for index in kept] for row in rows]))
    if in_full:
        _section(
            "Each one, per node",
            tables.readable([row for item in items for row in tables.item_rows(item, figures=False)]),
        )
        _section("Over them, each counting once", tables.readable(list(tables.selection_rows(items))))


def _section(heading: str, table: tables.Table) -> None:
    names, rows = table
    if rows:
        print(f"\n{heading}")
        write_rows(names, rows, "table")
