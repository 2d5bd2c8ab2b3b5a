from datetime import datetime

import pytest

from mgmt_app.reports.tiles import Period, period_before

DATA = Period(datetime.fromisoformat("2024-01-01"), datetime.fromisoformat("2026-03-10T12"))


@pytest.mark.parametrize(
    ("since", "until", "before"),
    [
        ("2025-03-01", "2025-04-01", ("2025-02-01", "2025-03-01")),
        ("2025-01-01", "2026-01-01", ("2024-01-01", "2025-01-01")),
        ("2025-03-10", "2025-03-17", ("2025-03-03", "2025-03-10")),
        # One that is still going on is set against the same part of the one before.
        ("2026-03-04", None, ("2026-02-25", "2026-03-03T12")),
        ("2026-01-01", "2027-01-01", ("2025-01-01", "2025-03-10T12")),
        # The records do not cover these.
        ("2024-02-01", "2024-04-01", None),
        ("2027-01-01", None, None),
        ("0002-01-01", "9998-01-01", None),
    ],
)
def test_the_period_before(since, until, before):
    found = period_before(datetime.fromisoformat(since), until and datetime.fromisoformat(until), DATA)
    assert found == (before and tuple(map(datetime.fromisoformat, before)))
