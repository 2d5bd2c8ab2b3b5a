"""How fast a cluster's cores are, as GetBenchmarks gives it."""

from datetime import datetime
from decimal import Decimal
from typing import NamedTuple


class Benchmark(NamedTuple):
    """It holds from `since`, or else from the beginning, until the cluster's next one."""

    cluster: str
    since: datetime | None
    hepscore: Decimal
