"""Reports worked out a run at a time, in exact fractions, with none of the service's code."""

import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from fractions import Fraction

QUARTER = timedelta(minutes=15)
PATTERNS = {
    "year": "%Y",
    "month": "%Y-%m",
    "week": "%G-W%V",
    "day": "%Y-%m-%d",
    "hour": "%Y-%m-%dT%H",
    "weekday": "%A",
    "hour-of-day": "%H",
}
TIME_KEYS = (*PATTERNS, "quarter")
LENGTHS = [(60, "under 1 min"), (600, "1-10 min"), (3600, "10-60 min"), (21_600, "1-6 h"), (86_400, "6-24 h")]
LENGTHS += [(259_200, "1-3 days"), (604_800, "3-7 days"), (float("inf"), "7 days or more")]


def product(*values):
    result = Fraction(1)
    for value in values:
        if value is None:
            return None
        result *= Fraction(str(value))
    return result


def hours(*values):
    return product(*values, Fraction(1, 3600))


def measured(run):
    return None if None in (run.cpu_time, run.wall_time, run.processors) else 1


def wait(run):
    since = run.eligible_time or run.submit_time
    return max(0, (run.start_time - since).total_seconds()) if since and run.start_time else None


SPREAD = {
    "CoreHours": lambda r: hours(r.wall_time, r.processors),
    "CpuHours": lambda r: hours(r.cpu_time),
    "GpuHours": lambda r: hours(r.wall_time, r.gpus),
    "Charge": lambda r: product(r.charge),
    "WallHours": lambda r: hours(r.wall_time),
    "MeasuredCpuHours": lambda r: hours(r.cpu_time, measured(r)),
    "MeasuredCoreHours": lambda r: hours(r.wall_time, r.processors, measured(r)),
    "IdleCoreHours": lambda r: measured(r) and max(0, hours(r.wall_time, r.processors) - hours(r.cpu_time)),
    "BillingHours": lambda r: hours(r.wall_time, r.billing),
    "EnergyKwh": lambda r: product(r.energy, Fraction(1, 3_600_000)),
}
AT_END = {
    "Completed": lambda r: r.status and int(r.status == "completed"),
    "Failed": lambda r: r.status and int(r.status == "failed"),
    "Aborted": lambda r: r.status and int(r.status == "aborted"),
    "WaitHours": lambda r: hours(wait(r)),
    "Waits": lambda r: None if wait(r) is None else 1,
}
RANKED = {"Wait": wait, "Wall": lambda r: r.wall_time}
DISTINCT = {"Users": lambda r: r.user_name, "Projects": lambda r: r.project_name}
MEASURES = [*SPREAD, *AT_END, *DISTINCT, *(f"{name}P{rank}" for name in RANKED for rank in (50, 90, 99))]


def label(key, run, time, units):
    if key in TIME_KEYS:
        return f"{time.year}-Q{(time.month - 1) // 3 + 1}" if key == "quarter" else time.strftime(PATTERNS[key])
    if key == "size" and (cores := run.processors) is not None:
        top = 2 ** (cores - 1).bit_length()
        return str(cores) if cores <= 2 else f"{top // 2 + 1}-{top}"
    if key == "length" and run.wall_time is not None:
        return next(name for bound, name in LENGTHS if run.wall_time < bound)
    named = {"cluster": run.cluster or run.source, "unit": units.get(run.project_name), "size": None, "length": None}
    return (
        named[key] if key in named else run._asdict()["".join(f"_{c.lower()}" if c.isupper() else c for c in key)[1:]]
    )


def moments(run, since, until, at_end):
    """Each quarter of an hour in which the run lasted, as a time within it and its share of the run."""
    end = run.end_time
    start = end if at_end else run.start_time or end - timedelta(seconds=-(-(run.wall_time or 0) // 1))
    if start == end and since <= end < until:
        yield end, 1
    time, last = max(start, since), min(end, until)
    while time < last:
        following = min(last, time + QUARTER - timedelta(seconds=time.timestamp() % 900))
        yield time, Fraction((following - time).total_seconds()) / Fraction((end - start).total_seconds())
        time = following


def report(runs, by, zone, since=None, until=None, *, at_end=False, units=None):
    """By each group's keys: its Jobs, and each measure that some run has. The other measures are 0 or unknown."""
    since = (since or datetime(1, 1, 2, tzinfo=UTC)).astimezone(UTC)
    until = (until or datetime(9999, 1, 1, tzinfo=UTC)).astimezone(UTC)
    shares, ended = defaultdict(lambda: defaultdict(Fraction)), defaultdict(list)
    for run in runs:

        def keys(time, run=run):
            return tuple(label(key, run, time.astimezone(zone), units or {}) for key in by)

        for time, share in moments(run, since, until, at_end):
            shares[keys(time)][run] += share
        if since <= run.end_time < until:
            ended[keys(run.end_time)].append(run)
    return {keys: _group(shares[keys], ended[keys]) for keys in {*shares, *ended, *([] if by else [()])}}


def _group(shares, ended):
    group = {"Jobs": len(ended)}
    for name, amount in SPREAD.items():
        if known := [value * share for run, share in shares.items() if (value := amount(run)) is not None]:
            group[name] = sum(known)
    for name, amount in AT_END.items():
        if known := [value for value in map(amount, ended) if value is not None]:
            group[name] = sum(known)
    for name, value_of in DISTINCT.items():
        if known := set(map(value_of, [*shares, *ended])) - {None}:
            group[name] = len(known)
    for name, value_of in RANKED.items():
        if known := [value for value in map(value_of, ended) if value is not None]:
            ranks = statistics.quantiles(known, n=100, method="inclusive") if known[1:] else known * 99
            group |= {f"{name}P{rank}": ranks[rank - 1] for rank in (50, 90, 99)}
    return group


def differences(groups, expected):
    """Where the service's groups are not those of `report`."""
    groups = {group.keys: group for group in groups}
    found = [("group", keys) for keys in groups.keys() ^ expected.keys()]
    for keys in groups.keys() & expected.keys():
        figures = {"Jobs": groups[keys].jobs, **{name: total.value for name, total in groups[keys].sums.items()}}
        for name, figure in figures.items():
            right = expected[keys].get(name)
            # Each run's part is rounded to the unit in which it is stored: a joule, or less.
            is_close = (
                figure is not None and abs(Fraction(figure) - Fraction(right or 0)) <= 1e-4 + abs(right or 0) / 1e12
            )
            if not is_close and (right is not None or figure is not None):
                found.append((keys, name, figure, right and float(right)))
    return found
