"""Benchmarks as XML."""

from decimal import Decimal

from guacs.protocol.benchmarks import Benchmark
from guacs.protocol.values import format_decimal, format_time, parse_time
from guacs.protocol.wire.markup import Element, tag


def benchmark_xml(benchmark: Benchmark) -> str:
    since = benchmark.since and format_time(benchmark.since)
    return tag("g:Benchmark", cluster=benchmark.cluster, since=since, hepscore=format_decimal(benchmark.hepscore))


def read_benchmark(element: Element) -> Benchmark:
    since = element.get("since")
    return Benchmark(
        element.get("cluster", ""), parse_time(since) if since else None, Decimal(element.get("hepscore", ""))
    )
