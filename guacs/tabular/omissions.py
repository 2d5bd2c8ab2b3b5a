"""What one site's figures leave out, and the line that says so."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from guacs.protocol.errors import counted, listed
from guacs.protocol.keys import CLUSTER_KEY, HOST_KEY, KEYS
from guacs.protocol.measures import MEASURES, Installed, Measure, Ratio, Spread, with_parts
from guacs.protocol.record import FIELD
from guacs.protocol.usage import Summary, Usage

_RUNNING_JOBS = "its running jobs"


@dataclass(frozen=True)
class Omission:
    """Either the site does not give `withheld`, or the measure leaves out `runs`, such as "2 runs with no CpuTime"."""

    measure: str
    withheld: tuple[str, ...] = ()
    runs: str = ""


def omissions(summary: Summary, measures: Iterable[str], fields: Collection[str]) -> list[Omission]:
    """`fields` are those that the caller sees. Ask the site for the measures `with_parts`, to learn of all."""
    groups = [summary.total] if summary.total else summary.groups
    # A run can be in the groups of several hosts and periods, so those give no count of runs.
    is_exact = bool(summary.total) or not any(key == HOST_KEY or KEYS[key].calendar for key in summary.by)
    found = []
    for measure in (MEASURES[name] for name in measures if name != "Jobs" and groups):
        parts = [MEASURES[name] for name in with_parts([measure.name])]
        parts = [each for each in parts if not isinstance(each.rule, Ratio)]
        absent = [each for each in parts if each.name not in groups[0].sums]
        if absent:
            found.append(Omission(measure.name, withheld=_withheld(absent, fields)))
        lacking = {each: _lacking(groups, each.name) for each in reversed(parts) if each not in absent}
        if part := next(filter(lacking.get, lacking), None):
            runs = counted(lacking[part], "run") if is_exact else "some runs"
            # One such run leaves its whole group without a figure.
            runs = "each group with a run" if isinstance(part.rule, Installed) else runs
            found.append(Omission(measure.name, runs=f"{runs} {_cause(part)}"))
    return found


def is_known(groups: Iterable[Usage], measure: str) -> bool:
    return any(measure in group.sums and group.sums[measure].value is not None for group in groups)


def that_matter(found: Iterable[Omission], groups: Sequence[Usage], named: Collection[str]) -> list[Omission]:
    """A figure that falls short could pass for the whole. A column with none at all speaks for itself.

    Its reason is still owed to someone who `named` it, or who could ask the site for a withheld field.
    """
    return [
        each
        for each in found
        if each.measure in named
        or is_known(groups, each.measure)
        or (each.withheld and not MEASURES[each.measure].running)
    ]


def in_one_line(site: str, found: Sequence[Omission]) -> str:
    """Empty if nothing is left out."""
    sentences, by_runs = [], defaultdict(list)
    if hidden := [each for each in found if each.withheld]:
        what = listed(dict.fromkeys(name for each in hidden for name in each.withheld))
        measures = listed(each.measure for each in hidden)
        is_older = any(each.withheld[0] in MEASURES and each.withheld[0] not in FIELD for each in hidden)
        verb = "does not give" if is_older else "withholds"
        whom = "they are" if what == _RUNNING_JOBS else "its jobs are"
        sentences.append(f"{site} {verb} {what}, so {whom} not counted in {measures}.")
    for each in found:
        if each.runs:
            by_runs[each.runs].append(each.measure)
    if by_runs:
        clauses = (
            f"{listed(names)} {'leave' if names[1:] else 'leaves'} out {runs}" for runs, names in by_runs.items()
        )
        sentences.append(f"At {site}, {'; '.join(clauses)}.")
    return " ".join(sentences)


def _withheld(absent: Sequence[Measure], fields: Collection[str]) -> tuple[str, ...]:
    if all(each.running for each in absent):
        return (_RUNNING_JOBS,)
    needs = [name for each in absent if not each.running for name in each.needs]
    if any(map(_needs_cluster, absent)) and not KEYS[CLUSTER_KEY].is_shown_by(fields):
        needs.append("Source")
    # With every field in view, it is a site whose release does not know the measure.
    return tuple(dict.fromkeys(name for name in needs if name not in fields)) or (absent[-1].name,)


def _needs_cluster(measure: Measure) -> bool:
    return isinstance(measure.rule, Installed) or (isinstance(measure.rule, Spread) and bool(measure.rule.rate))


def _lacking(groups: Iterable[Usage], name: str) -> int:
    return sum(group.sums[name].lacking for group in groups)


def _cause(measure: Measure) -> str:
    rule, fields = measure.rule, [name for name in measure.needs if not (measure.running and name == "StartTime")]
    if isinstance(rule, Installed):
        return f"on a cluster of unknown size (see `guacs cluster set --{rule.what}`)"
    cause = f"with no {listed(fields or measure.needs, 'or')}"
    return f"{cause}, or on a cluster with no `--{rule.rate}`" if isinstance(rule, Spread) and rule.rate else cause
