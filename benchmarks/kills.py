"""Publisher and service are killed at random moments while a log of simulated jobs grows and rotates."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from tests.publishers.crashes import through_kills
from tests.support.site import Site


def measure(scale: float) -> Iterator[Figure]:
    kills = round(1000 * scale)
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder, "site")) as site:
        outcome = through_kills(site, Path(folder), kills)
    yield Figure(f"Written through {kills:,} kills and {outcome.rotations:,} rotations", outcome.jobs, "jobs")
    yield Figure("Lost", outcome.lost, "jobs", at_most=0)
    yield Figure("Doubled", outcome.doubled, "jobs", at_most=0)
    yield Figure("Too few or too many in the sums", abs(outcome.missing_from_sums), "core-seconds", at_most=0)
