"""All balances of 1,000 projects at ten million records against one million, through a running service on SQLite."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure
from benchmarks.histories import bare_sqlite, database_file
from benchmarks.queries import median_ms
from guacs.protocol.balances import CORE_HOURS
from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceUnavailable
from guacs.site import Site as SiteFolder
from guacs.store.bank import entries, grants
from tests.support.site import Site

_PROJECTS = 1000
_YEAR = 365 * 86_400
# The traces have too few projects, and ended long ago.
_MOVE = """
    UPDATE history SET project_name = 'p' || (id % :projects), end_time = :now - (:size - id) * :year / :yearly,
        start_time = :now - (:size - id) * :year / :yearly - wall_time / 1000
"""


def measure(scale: float) -> Iterator[Figure]:
    size, now = round(10_000_000 * scale), int(time.time())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        sites = [stack.enter_context(_site(folder / str(years), size // 10, years, now)) for years in (10, 1)]
        clients = [site.client("Operator") for site in sites]
        for years, covered in ((1, "the last year's runs"), (11, "every run")):
            for site in sites:
                _grant(site, now - years * _YEAR, now + _YEAR)
            used = [_used(client) for client in clients]
            assert 0 < used[1] < used[0] or years == 1, used
            at_large, at_small = median_ms(*(client.balances for client in clients), rounds=11)
            name = f"All balances at {size:,} records, with grants that cover {covered}"
            yield Figure(name, at_large, "ms", at_small, f"at {size // 10:,}", at_most=3)


def _site(folder: Path, yearly: int, years: int, now: int) -> Site:
    site, size = Site(folder), yearly * years
    shutil.copyfile(database_file(yearly, years), folder / "guacs.db")
    with closing(bare_sqlite(folder / "guacs.db")) as bare, bare:
        bare.execute(_MOVE, {"projects": _PROJECTS, "now": now, "size": size, "year": _YEAR, "yearly": yearly})
    return site


def _grant(site: Site, since: int, until: int) -> None:
    """One for each project, in place of those that it had."""
    with SiteFolder(site.folder) as folder, folder.database.write() as connection:
        for earlier in grants.read(connection):
            grants.withdraw(connection, earlier, entries.append(connection, "withdraw", earlier.project, "benchmark"))
        for number in range(_PROJECTS):
            entry, shift = entries.append(connection, "grant", f"p{number}", "benchmark"), number * 3600
            grant = grants.Grant(entry, f"p{number}", CORE_HOURS, Decimal(10**6), since + shift, until + shift)
            grants.add(connection, grant)


def _used(client: Client) -> Decimal:
    while True:
        with suppress(ServiceUnavailable):  # until the columnar copy is built
            balances = client.balances()
            assert len(balances) == _PROJECTS
            return sum((each.used for each in balances), Decimal(0))
