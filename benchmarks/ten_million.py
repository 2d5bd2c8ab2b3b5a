"""Ten million records against one million, through a running service on SQLite. The first run builds them, slowly."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from benchmarks.figures import Figure
from benchmarks.histories import site_with
from benchmarks.queries import median_ms, streaming_memory, users_day
from guacs.protocol.selection import Selection


def measure(scale: float) -> Iterator[Figure]:
    size = round(10_000_000 * scale)
    smaller = f"at {size // 10:,}"
    with site_with(size // 10) as small, site_with(size) as large:
        yield from users_day(small, large, size)
        clients = [large.client("Operator"), small.client("Operator")]
        [first] = clients[1].records(limit=1)
        start = first.end_time.replace(day=1, hour=0, minute=0, second=0)
        month = Selection(since=start, until=(start + timedelta(days=31)).replace(day=1))
        reports = [partial(client.summarize, ["UserName"], month) for client in clients]
        at_large, at_small = median_ms(*reports, rounds=31)
        yield Figure(f"One month's report by user at {size:,} records", at_large, "ms", at_small, smaller, at_most=3)
        # This answer itself grows with the history, so it has no target.
        at_large, at_small = median_ms(*(partial(client.summarize, ["month"]) for client in clients), rounds=11)
        yield Figure(f"The totals of every month at {size:,} records", at_large, "ms", at_small, smaller)
        yield streaming_memory(large, size)
