"""Store samples, and thin and expire them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select, tuple_

from guacs.protocol.errors import quoted
from guacs.protocol.hosts import node_of
from guacs.protocol.samples import Sample, SampleReceipt
from guacs.store.database import Database
from guacs.store.dialects import insert_rows, upsert_rows
from guacs.store.monitoring.blocks import BLOCK_SECONDS, Block
from guacs.store.monitoring.tables import host_days, sample_blocks
from guacs.store.rows import to_seconds

DAY = 86_400
_MAX_METRICS = 2000
_THINNED_AT_ONCE, _EXPIRED_AT_ONCE = 50, 2000
_SILENCE_WITHIN_A_SPAN = 60

_IS_BLOCK = [column == bindparam(column.name) for column in sample_blocks.primary_key]
_BLOCK = select(sample_blocks.c.data, sample_blocks.c.skew).where(*_IS_BLOCK)
_SPANS = select(host_days.c.spans, host_days.c.skew).where(
    host_days.c.day == bindparam("day"), host_days.c.host == bindparam("host")
)

Span = tuple[int, int]


def store_samples(connection: Connection, samples: Iterable[Sample], receipt: SampleReceipt) -> None:
    """Each sample is counted in the receipt, whose `skew` is that of the clock that timed them."""
    grouped: defaultdict[tuple[str, str, int, str], list[tuple[str, int, int, float]]] = defaultdict(list)
    for host, time, metric, value, interval, job_id, source in samples:
        second = to_seconds(time)
        key = (host.lower(), job_id or "", second - second % BLOCK_SECONDS, source or "")
        grouped[key].append((metric, second, interval, value))
    rows = []
    heard: defaultdict[tuple[int, str], set[Span]] = defaultdict(set)
    skews = {}
    for (host, job_id, start, source), entries in grouped.items():
        identity = {"node": node_of(host), "job_id": job_id, "start": start, "host": host, "source": source}
        data, skew = connection.execute(_BLOCK, identity).first() or (None, None)
        block, added_before = Block(start, data), receipt.added
        for entry in entries:
            if len(block) >= _MAX_METRICS and entry[0] not in block.metrics:
                receipt.reject(f"{quoted(host)} has reached the limit of {_MAX_METRICS:,} metrics")
            elif block.add(*entry):
                receipt.added += 1
            else:
                receipt.duplicates += 1
        if receipt.added > added_before:
            # A slow request looks like skew, so the smallest reading is the best one.
            skew = min((each for each in (skew, receipt.skew) if each is not None), key=abs, default=None)
            rows.append((*identity.values(), block.is_thinned, skew, block.encode()))
            heard[start // DAY, host].update((second - interval, second) for _, second, interval, _ in entries)
            skews[host] = skew
    upsert_rows(connection, sample_blocks, rows)
    _note_reports(connection, heard, skews)


def joined(spans: Iterable[Sequence[int]]) -> list[Span]:
    """In order, with those that overlap or nearly touch as one."""
    result: list[Span] = []
    for start, end in sorted(map(tuple, spans)):
        add_span(result, start, end)
    return result


def add_span(spans: list[Span], start: int, end: int) -> None:
    """It becomes one with the last span, if the two overlap or nearly touch."""
    if spans and spans[-1][0] <= start <= spans[-1][1] + _SILENCE_WITHIN_A_SPAN:
        spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
    else:
        spans.append((start, end))


def _note_reports(connection: Connection, heard: dict[tuple[int, str], set[Span]], skews: dict[str, Any]) -> None:
    rows = []
    for (day, host), spans in heard.items():
        known, skew = connection.execute(_SPANS, {"day": day, "host": host}).first() or ("[]", None)
        latest = skew if skews[host] is None else skews[host]
        rows.append((day, host, json.dumps(joined([*json.loads(known), *spans])), latest))
    upsert_rows(connection, host_days, rows)


def thin_samples(database: Database, before: int) -> bool:
    """Thin some of the blocks that ended before then. True if there may be more."""
    old = select(sample_blocks).where(~sample_blocks.c.thinned, sample_blocks.c.start <= before - BLOCK_SECONDS)
    with database.write() as connection:
        rows = []
        for row in connection.execute(old.limit(_THINNED_AT_ONCE)).all():
            block = Block(row.start, row.data)
            block.thin()
            rows.append(tuple({**row._asdict(), "thinned": True, "data": block.encode()}.values()))
            # A row that shrank in place would leave its page mostly empty.
            connection.execute(delete(sample_blocks).where(*_IS_BLOCK), row._asdict())
        insert_rows(connection, sample_blocks, rows)
    return bool(rows)


def expire_samples(database: Database, before: int) -> bool:
    """Delete some of the blocks that ended before then. True if there may be more."""
    key = list(sample_blocks.primary_key)
    is_old = (sample_blocks.c.thinned.in_([False, True]), sample_blocks.c.start <= before - BLOCK_SECONDS)
    old = select(*key).where(*is_old).limit(_EXPIRED_AT_ONCE)
    with database.write() as connection:
        connection.execute(delete(host_days).where(host_days.c.day < before // DAY))
        return bool(connection.execute(delete(sample_blocks).where(tuple_(*key).in_(old))).rowcount)
