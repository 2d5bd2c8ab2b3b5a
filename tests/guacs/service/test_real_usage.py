"""Real machines' usage, from their logs to a client."""

from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import insert

from guacs.protocol.selection import Selection
from guacs.store import tables
from tests.operations.offline import OfflineSite
from tests.support import traces
from tests.support.needs import shared
from tests.support.site import guacs

HPC2N_CORES = 240


def test_long_jobs_that_end_in_january_count_in_december(site):
    guacs("publish", "sacct", shared("logs/sacct/xdmod-phillips.log"), "--timezone", "UTC", env=site.environment())
    december = Selection(since=datetime(2016, 12, 1, tzinfo=UTC), until=datetime(2017, 1, 1, tzinfo=UTC))
    for count_at, hours in (("run", 9942), ("end", 761)):
        [clipped] = site.client().summarize([], december, count_at=count_at).groups
        months = {each.keys: each for each in site.client().summarize(["month"], count_at=count_at).groups}
        assert clipped.sums == months["2016-12",].sums
        assert round(clipped.sums["CoreHours"].value) == hours


@pytest.mark.slow
def test_a_traces_days_weeks_and_months_equal_plain_arithmetic(site):
    trace = shared("traces/KTH-SP2-1996-2.1-cln.swf.gz")
    guacs("publish", "swf", trace, "--source", "kth", env=site.environment())
    runs = traces.runs_of(trace)
    # Sao Paulo changed its clocks at midnight, and Lord Howe does by half an hour.
    for zone in ("Europe/Stockholm", "Asia/Kathmandu", "America/Sao_Paulo", "Australia/Lord_Howe"):
        assert traces.check_usage(site.client(), "kth", runs, ZoneInfo(zone)) > 365


@pytest.mark.slow
def test_a_machine_is_never_more_than_full(tmp_path):
    trace, site = shared("traces/HPC2N-2002-2.2-cln.swf.gz"), OfflineSite(tmp_path, timezone="Europe/Stockholm")
    with site.database() as database, database.write() as connection:
        connection.execute(insert(tables.installations).values(cluster="hpc2n", since="", cores=HPC2N_CORES))
    with site:
        guacs("publish", "swf", trace, "--source", "hpc2n", env=site.environment())

        def fullest(key, count_at="run"):
            groups = site.client().summarize([key], measures=["Utilisation"], count_at=count_at).groups
            return max(each.sums["Utilisation"].value for each in groups)

        assert fullest("month") == Decimal("0.754295")  # from the log's own columns
        assert fullest("month") < fullest("week") < fullest("day") <= 1
        assert fullest("day", "end") > 2
