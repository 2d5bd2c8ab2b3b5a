"""Submissions to a real Slurm, with the submit filter and without. It needs root, as the tests' rigs do."""

import shutil
import time
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure
from guacs.protocol.balances import CORE_HOURS
from guacs.site import Site as SiteFolder
from guacs.store.bank import entries, grants
from tests.support.needs import CHECKOUT
from tests.support.rig import RIGS, run_in_box
from tests.support.site import Site

_PROJECTS = 1000
_DAY = 86_400


def measure(scale: float) -> Iterator[Figure]:
    jobs, now = max(1, round(200 * scale)), int(time.time())
    with TemporaryDirectory() as folder:
        site, out = Site(Path(folder, "site")), Path(folder, "out")
        with SiteFolder(site.folder) as opened, opened.database.write() as connection:
            for number in range(_PROJECTS):
                entry = entries.append(connection, "grant", f"p{number}", "benchmark")
                grants.add(connection, grants.Grant(entry, f"p{number}", CORE_HOURS, Decimal(9), now, now + _DAY))
        out.mkdir()
        for file in (RIGS / "slurm-cluster.sh", CHECKOUT / "examples" / "slurm" / "job_submit.lua"):
            shutil.copy(file, out)
        (out / "jobs").write_text(str(jobs))
        run_in_box("submissions.sh", out, site=site, seconds=900)
        enforced, plain = (median(map(int, (out / name).read_text().split())) / 1e9 for name in ("enforced", "plain"))
    yield Figure(f"{jobs} submissions, with {_PROJECTS:,} grants", enforced, "s", plain, "with no filter", at_most=1.2)
