"""Why was this job slow? Its record answers much of that, and samples add the rest."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from guacs.protocol.client import Client
from guacs.protocol.correlation import Allocation
from guacs.protocol.errors import AccessDenied
from guacs.protocol.hosts import fuller_names
from guacs.protocol.record import Record
from guacs.protocol.samples import SKEW_WORTH_A_WARNING
from guacs.protocol.selection import Selection
from guacs.runtime.units import duration, quantity
from mgmt_app.analysis.levels import Item, of_allocation, of_nodes
from mgmt_app.analysis.waste import ENOUGH_COVERAGE, efficiency, imbalance

_EARLIER_RUNS = 20
_NAMES_LISTED = 5
_TIGHT = 0.9
_ENDINGS = {
    "signal": "It was killed by a signal.",
    "timeout": "It reached its time limit and was stopped.",
    "memory": "It ran out of memory and was killed.",
    "node-failure": "A node failed under it.",
    "cancelled": "It was cancelled.",
    "requeued": "It was put back in the queue.",
    "preempted": "It was pre-empted by another job.",
    "unrecorded": "Its log does not say how it ended.",
}
_BASES = {
    "job samples": "by its own processes' samples",
    "record": "by its CpuTime",
    "whole nodes": "at most, by samples of the whole nodes",
}


@dataclass(frozen=True)
class Finding:
    """A `notable` one may be why the job was slow, or why the figures deserve doubt."""

    topic: str
    text: str
    notable: bool = False


def earlier_runs(client: Client, record: Record) -> list[Record]:
    """The latest completed runs of the same person's job of the same name or, with no name, the same command."""
    if not (record.job_name or record.command):
        return []
    selection = Selection(
        name=record.job_name,
        command=None if record.job_name else record.command,
        user=record.user_name,
        status="completed",
        until=record.end_time,
    )
    try:
        return list(client.records(selection, newest_first=True, limit=_EARLIER_RUNS))
    except AccessDenied:
        return []


def explain(allocation: Allocation, earlier: Sequence[Record] = ()) -> list[Finding]:
    """Nothing is said of what is unknown or withheld. Where the job ended badly, why it did comes first."""
    item, record = of_allocation(allocation), allocation.record
    wait, ending = [*_wait(record, item)], [*_ending(allocation, item)]
    cpu, memory = [*_cpu(allocation)], [*_memory(record, item)]
    if not ended_badly(record):
        first = wait + ending + cpu + memory
    else:
        first = ending + memory + wait + cpu if record.end_reason == "memory" else ending + wait + cpu + memory
    return [
        *first,
        *_pressure(item),
        *_balance(item),
        *_history(record, item, earlier),
        *caveats(allocation),
    ]


def ended_badly(record: Record) -> bool:
    return record.status in ("failed", "aborted") or record.end_reason in _ENDINGS


def caveats(allocation: Allocation) -> list[Finding]:
    """What to keep in mind when reading an allocation's samples: gaps, whole nodes and clocks."""
    item = of_allocation(allocation)
    found = [Finding("Samples", f"{warning[0].upper()}{warning[1:]}.", True) for warning in allocation.warnings]
    if not item.usage:
        return found or [Finding("Samples", "There are no samples of its nodes, which does not mean they were idle.")]
    covered = {node.node: max((each.coverage for each in node.usage), default=0) for node in of_nodes(item)}
    text = f"Samples cover {statistics.fmean(covered.values()):.0%} of the period; a gap is not counted as idle."
    if sparse := [f"{name} ({share:.0%})" for name, share in covered.items() if share < ENOUGH_COVERAGE]:
        text += f" Too few to judge by: {_listed(sparse)}."
    if all(each.whole_node for each in item.usage):
        text += " All are of whole nodes, and include any other job there."
    found.append(Finding("Samples", text, bool(sparse)))
    skewed = [
        f"{node.name} ({duration(abs(node.skew))} {'ahead' if node.skew > 0 else 'behind'})"
        for node in allocation.nodes
        if node.skew and abs(node.skew) >= SKEW_WORTH_A_WARNING
    ]
    if skewed:
        found.append(Finding("Clock", f"Clock skew shifts the samples of {_listed(skewed)}; set up NTP.", True))
    return found


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def _wait(record: Record, item: Item) -> Iterator[Finding]:
    if not (record.submit_time and (left_queue := record.start_time or (not record.wall_time and record.end_time))):
        return
    waited = max(0, (left_queue - record.submit_time).total_seconds())
    if record.start_time is None:
        yield Finding("Wait", f"It waited {duration(waited)} in the queue, and never ran.", True)
    else:
        is_long = waited >= 60 and waited > (item.seconds or 0)
        yield Finding("Wait", f"It waited {duration(waited)} in the queue{', longer than it ran' * is_long}.", is_long)


def _ending(allocation: Allocation, item: Item) -> Iterator[Finding]:
    record = allocation.record
    if allocation.running:
        text = "It is still running."
    elif record.end_reason in _ENDINGS:
        text = _ENDINGS[str(record.end_reason)]
    else:
        code = "" if record.exit_code is None else f" with exit code {record.exit_code}"
        text = f"It {'was aborted' if record.status == 'aborted' else record.status or 'ended'}{code}."
    if item.seconds is not None:
        limit = f" of the {duration(record.requested_time)} requested" if record.requested_time else ""
        text += f" It {'has run' if allocation.running else 'ran'} for {duration(item.seconds)}{limit}."
    yield Finding("End reason", text, ended_badly(record))
    if failed := [
        f"{each.execution_id} (exit code {each.exit_code})" for each in allocation.executions if each.exit_code
    ]:
        yield Finding("Executions", f"{len(failed)} of {len(allocation.executions)} failed: {_listed(failed)}.", True)


def _cpu(allocation: Allocation) -> Iterator[Finding]:
    if (used := efficiency(allocation)) is None:
        return
    cores = allocation.record.processors
    held = f"its {cores} core{'s' * (cores != 1)}" if cores else "its nodes"
    text = f"It used {used.share:.0%} of {held}, {_BASES[used.basis]}."
    if cores and cores > 1 and 0.8 <= used.share * cores <= 1.1:
        text += " That is one core's worth: the program may not run in parallel."
    elif used.share < 0.5:
        text += " The rest went on waiting, or was never used."
    elif used.share > 1.2:
        text += " It ran more threads than it had cores."
    yield Finding("CPU efficiency", text, not 0.5 <= used.share <= 1.2)


def _memory(record: Record, item: Item) -> Iterator[Finding]:
    peaks = [usage.statistics.maximum for node in of_nodes(item) if (usage := node.use_of("job_memory"))]
    peak = max(sum(peaks), record.resident_memory or 0)
    kind = "resident" if peak else "virtual"
    peak, requested = peak or record.memory or 0, record.requested_memory
    text = f"Its {kind} memory peaked at {quantity(peak, 'B')}" if peak else ""
    if peak and requested:
        text += f", {peak / requested:.0%} of the {quantity(requested, 'B')} requested"
    if record.end_reason == "memory":
        text = text or (f"It had asked for {quantity(requested, 'B')}" if requested else "It needed more than it had")
        is_missed = peak and not (requested and peak >= _TIGHT * requested)
        missed = " The last rise before a kill often goes unmeasured." * bool(is_missed)
        yield Finding("Memory", f"{text}.{missed} Ask for more.", True)
    elif peak and requested:
        is_tight = kind == "resident" and peak >= _TIGHT * requested
        # A scheduler's figure may be one task's, so it cannot show that several nodes had too much.
        is_whole = max(len(item.nodes), record.num_nodes or 1) <= max(1, len(peaks))
        # Nor can a job that was cut short, or is not over, show what it needs.
        is_lavish = peak < requested / 4 and is_whole and not (ended_badly(record) or item.allocation.running)
        advice = " Ask for more." if is_tight else " Asking for less may shorten the wait." if is_lavish else ""
        yield Finding("Memory", f"{text}.{advice}", is_tight)
    elif peak:
        yield Finding("Memory", f"{text}.")


def _pressure(item: Item) -> Iterator[Finding]:
    nodes = of_nodes(item)
    waiting = [
        f"{each.node} ({use.statistics.mean:.0f}%)"
        for each in nodes
        if (use := each.use_of("iowait")) and use.statistics.mean >= 20
    ]
    if waiting:
        yield Finding("Disk", f"Whole nodes spent much of their time waiting for disks: {_listed(waiting)}.", True)
    swapping = [
        str(each.node)
        for each in nodes
        if (swap := each.use_of("swap")) and swap.statistics.maximum - swap.statistics.minimum >= 5
    ]
    if swapping:
        yield Finding("Swap", f"Whole nodes were swapping: {_listed(swapping)}.", True)


def _balance(item: Item) -> Iterator[Finding]:
    if (uneven := imbalance(item)) is None:
        return
    unit = "%" if uneven.whole_node else "cores"
    busiest, *_, quietest = (f"{quantity(load, unit)} on {name}" for name, load in uneven.loads.items())
    verdict = f"unbalanced, which lost {uneven.lost:.0%} of their time" if uneven.is_uneven else "balanced"
    judged = len(uneven.loads)
    nodes = "Its nodes" if judged == len(item.nodes) else f"Of its {len(item.nodes)} nodes, the {judged} well sampled"
    scope = " (whole nodes)" if uneven.whole_node else ""
    yield Finding("Node imbalance", f"{nodes} were {verdict}: from {busiest} to {quietest}{scope}.", uneven.is_uneven)


def _history(record: Record, item: Item, earlier: Sequence[Record]) -> Iterator[Finding]:
    timed = [run for run in earlier if run.wall_time]
    runs = [run for run in timed if run.processors == record.processors] or timed
    if not (runs and item.seconds):
        return
    usual = statistics.median(run.wall_time or 0 for run in runs)
    ratio, others = (
        item.seconds / usual,
        "" if runs[0].processors == record.processors else " on other numbers of cores",
    )
    text = f"{len(runs)} earlier run{'s' * (len(runs) > 1)}{others} took {duration(usual)} (median); "
    text += f"this one {'has taken' if item.allocation.running else 'took'} {ratio:.1f} times as long."
    is_slower = ratio >= 1.5 and item.seconds - usual >= 2
    known, hosts = {host for run in runs for host in (run.exec_host or "").split()}, (record.exec_host or "").split()
    renamed = fuller_names([*known, *hosts])
    known = {renamed.get(host, host) for host in known}
    if is_slower and known and (new := [host for host in hosts if renamed.get(host, host) not in known]):
        text += f" None of them ran on {_listed(new)}."
    yield Finding("Earlier runs", text, is_slower)
