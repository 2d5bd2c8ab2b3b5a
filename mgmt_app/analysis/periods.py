"""Every allocation of a period, where one request gives only the latest."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from guacs.protocol.correlation import MAX_ALLOCATIONS, Allocation, Filters
from guacs.protocol.errors import GuacsError
from guacs.protocol.monitoring import Monitoring


def allocation_pages(monitoring: Monitoring, filters: Filters) -> Iterator[list[Allocation]]:
    """Newest first, about `filters.last` at a time. Each page begins in the second in which the one before ended."""
    size, repeated = filters.last, 0
    while True:
        page = monitoring.correlate(replace(filters, last=size))
        yield page[repeated:]  # by place, as a view may hide all that tells two jobs apart
        if len(page) < size:
            return
        oldest = page[-1].record.end_time
        if oldest and oldest != page[0].record.end_time:
            selection = replace(filters.selection, until=oldest + timedelta(seconds=1))
            filters, size = replace(filters, selection=selection, running=False), filters.last
            repeated = sum(each.record.end_time == oldest for each in page)
        elif size < MAX_ALLOCATIONS:
            size, repeated = MAX_ALLOCATIONS, max(repeated, len(page))
        else:
            crowd = f"ended at {oldest:%Y-%m-%d %H:%M:%S} UTC" if oldest else "are running"
            raise GuacsError(f"over {size:,} jobs {crowd}; choose fewer, as with --queue or --until, or give --last")
