from decimal import Decimal

import pytest

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD
from guacs.protocol.usage import Sum, Summary, Usage
from guacs.tabular.omissions import in_one_line, omissions, that_matter
from guacs.tabular.report import Layout, Report


def group(keys, jobs, hours, lacking=0):
    return Usage(keys, jobs, {"CoreHours": Sum(hours and Decimal(hours), lacking), "Charge": Sum(None, jobs)})


GROUPS = [group(("a",), 5, None, 5), group(("b",), 1, "0.000002"), group(("c",), 0, "30")]
SUMMARY = Summary(("UserName",), GROUPS, "UTC", total=group((), 6, "30.000002", 5))


def test_the_top_is_by_a_measure_that_need_not_be_shown_and_the_total_is_of_all():
    layout = Layout.of(["jobs"], "core-hours", 2, total=True)
    assert layout.measures == ("Jobs", "CoreHours")
    assert Report.of(SUMMARY, layout).rows() == [("c", 0), ("b", 1), ("Total", 6)]
    assert Report.of(SUMMARY, Layout.of(["Jobs"], top=1)).rows() == [("a", 5)]


def test_people_see_neither_an_exponent_nor_a_false_zero():
    rows = Report.of(SUMMARY, Layout.of(["CoreHours"])).rows_for_people()
    assert [text.strip() for _, text in rows] == ["-", "<0.01", "30.00"]


def test_an_unknown_measure_is_refused_with_a_suggestion():
    with pytest.raises(InvalidValue, match="did you mean CoreHours"):
        Layout.of(["Jobs,CorHours"])


def test_a_column_with_no_figure_is_explained_only_to_whoever_named_it():
    found = omissions(SUMMARY, ["CoreHours", "Charge"], FIELD)
    short = "At A, CoreHours leaves out 5 runs with no WallTime or Processors"
    assert in_one_line("A", that_matter(found, GROUPS, ())) == f"{short}."
    assert (
        in_one_line("A", that_matter(found, GROUPS, ["Charge"])) == f"{short}; Charge leaves out 6 runs with no Charge."
    )
