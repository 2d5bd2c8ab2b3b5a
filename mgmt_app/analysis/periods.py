"""Every allocation of a period, where one request gives only the latest."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from guacs.protocol.client import Client
from guacs.protocol.correlation import MAX_ALLOCATIONS, Allocation, Filters
from guacs.protocol.errors import GuacsError
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import choices

_IDS_AT_ONCE = 200


def running_pages(client: Client, filters: Filters) -> Iterator[list[Allocation]]:
    def running(chosen: Filters) -> list[Allocation]:
        return [each for each in Monitoring(client).correlate(chosen) if each.running]

    for size in (filters.last, MAX_ALLOCATIONS):
        if len(page := running(replace(filters, last=size))) < size:
            yield page
            return
    ids = list(choices(filters.selection.job)) or sorted({job.record.job_id or "" for job in client.running_jobs()})
    for first in range(0, len(ids), _IDS_AT_ONCE):
        selection = replace(filters.selection, job=tuple(ids[first : first + _IDS_AT_ONCE]))
        yield running(replace(filters, selection=selection, last=MAX_ALLOCATIONS))


def finished_pages(client: Client, filters: Filters) -> Iterator[list[Allocation]]:
    """Newest first, about `filters.last` at a time. Each page begins in the second in which the one before ended."""
    filters, size, repeated = replace(filters, running=False), filters.last, 0
    while True:
        page = Monitoring(client).correlate(replace(filters, last=size))
        yield page[repeated:]  # by place, as a view may hide all that tells two jobs apart
        if len(page) < size or not (oldest := page[-1].record.end_time):
            return
        if oldest != page[0].record.end_time:
            selection = replace(filters.selection, until=oldest + timedelta(seconds=1))
            filters, size = replace(filters, selection=selection), filters.last
            repeated = sum(each.record.end_time == oldest for each in page)
        elif size < MAX_ALLOCATIONS:
            size, repeated = MAX_ALLOCATIONS, max(repeated, len(page))
        else:
            crowd = f"over {size:,} jobs ended at {oldest:%Y-%m-%d %H:%M:%S} UTC"
            raise GuacsError(f"{crowd}; choose fewer, as with --queue or --until, or give --last")
