"""Usage, spread evenly over the time that it took, and cut where a project's grants begin and end."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from guacs.protocol.balances import CORE_HOURS, GPU_HOURS, MONEY
from guacs.store.rows import MILLIONTHS, MILLISECONDS

# Amounts are whole numbers of the database's units: core- and GPU-milliseconds, and millionths of money.
PER_UNIT = {CORE_HOURS: 3600 * MILLISECONDS, GPU_HOURS: 3600 * MILLISECONDS, MONEY: MILLIONTHS}


def shares(bounds: Sequence[int], began: int, ended: int, amount: int) -> Iterator[tuple[int, int]]:
    """For each slice between two bounds that the usage touches, its place and its share."""

    def so_far(moment: int) -> int:
        return 0 if moment <= began else amount if moment >= ended else amount * (moment - began) // (ended - began)

    for place in range(max(bisect_right(bounds, began) - 1, 0), len(bounds) - 1):
        if bounds[place] >= max(ended, began + 1):
            return
        yield place, so_far(bounds[place + 1]) - so_far(bounds[place])
