"""A trace's usage, from its text and in whole numbers, with none of the product's code."""

import gzip
from bisect import bisect_right
from collections import Counter
from datetime import datetime, time, timedelta
from decimal import Decimal

from guacs.protocol.selection import Selection
from tests.support.reports import PATTERNS


def runs_of(trace):
    """Each job's start, end and processors. One with no submit time came with the job before it."""
    runs, submit = [], 0
    with gzip.open(trace, "rt", encoding="latin-1") as lines:
        for cells in filter(None, map(str.split, lines)):
            if cells[:2] == [";", "UnixStartTime:"]:
                origin = int(cells[2])
            elif not cells[0].startswith(";"):
                submit = submit if cells[1] == "-1" else int(cells[1])
                wait, length, allocated, asked = (max(0, int(cells[place])) for place in (2, 3, 4, 7))
                runs.append((origin + submit + wait, origin + submit + wait + length, allocated or asked))
    return runs


def by_day(runs, zone):
    """The jobs that ended on each date, and the core-seconds that ran on it."""
    first, last = (datetime.fromtimestamp(each, zone).date() for each in (min(runs)[0], max(run[1] for run in runs)))
    days = [first + timedelta(count) for count in range((last - first).days + 2)]
    midnights = [int(datetime.combine(day, time(), zone).timestamp()) for day in days]
    jobs, seconds = Counter(), Counter()
    for start, end, cores in runs:
        final = bisect_right(midnights, end) - 1
        jobs[days[final]] += 1
        for place in range(bisect_right(midnights, start) - 1, final + 1):
            seconds[days[place]] += cores * (min(end, midnights[place + 1]) - max(start, midnights[place]))
    return jobs, seconds


def check_usage(client, source, runs, zone):
    """The service must agree on every day, week and month, to the last of its six decimals. Returns how many."""
    jobs, seconds = by_day(runs, zone)
    compared = 0
    for key in ("day", "week", "month"):
        totals = {}
        for day in seconds:
            ended, used = totals.get(label := day.strftime(PATTERNS[key]), (0, 0))
            totals[label] = ended + jobs[day], used + seconds[day]
        expected = {label: (ended, round(Decimal(used) / 3600, 6)) for label, (ended, used) in totals.items()}
        groups = client.summarize([key], Selection(source=source, timezone=zone.key), measures=["CoreHours"]).groups
        found = {each.keys[0]: (each.jobs, each.sums["CoreHours"].value or 0) for each in groups}
        assert found == expected, (source, key, zone, sorted(found.items() ^ expected.items())[:6])
        compared += len(found)
    return compared
