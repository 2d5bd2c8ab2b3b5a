"""Tell how fast the clusters' cores are."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from guacs.operations.call import Call
from guacs.operations.history import require_history
from guacs.operations.usage import summarize_usage
from guacs.protocol.benchmarks import Benchmark
from guacs.protocol.keys import CLUSTER_KEY
from guacs.protocol.measures import MEASURES
from guacs.protocol.selection import EVERYTHING
from guacs.store.clusters import installations


def get_benchmarks(call: Call) -> list[Benchmark]:
    """By cluster and date. They are for those who may see HepscoreHours, and of the clusters in their view."""
    view, zone = require_history(call), call.context.site.zone
    for name in MEASURES["HepscoreHours"].needs:
        view.require(name)
    seen = {each.keys[0] for each in summarize_usage(call, [CLUSTER_KEY], EVERYTHING, ["Jobs"], count_at="end").groups}
    with call.context.database.read() as connection:
        entries = installations(connection)
    benchmarks = [
        Benchmark(each.cluster, _start(each.since, zone) if each.since else None, each.hepscore)
        for each in entries
        if each.hepscore is not None and each.cluster in seen
    ]
    call.records = len(benchmarks)
    return benchmarks


def _start(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
