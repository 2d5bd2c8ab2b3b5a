"""Which rates a run pays, and which files are refused."""

import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import product
from zoneinfo import ZoneInfo

import pytest

from guacs.bank.pricing import PriceList
from guacs.bank.rates import Rate, Tariffs
from guacs.protocol.errors import InvalidValue
from tests.support.records import COMPLETE, ended
from tests.support.site import Site, guacs

JANUARY, MARCH, APRIL = date(2026, 1, 1), date(2026, 3, 1), date(2026, 4, 1)
ONE, TWO = Decimal(1), Decimal(2)
GENERAL = Rate(JANUARY, core_hour=Decimal("0.1"), gpu_hour=ONE, exempt=("node-failure",))


def charge(rates, **fields):
    """Of one hour in March on 4 cores and a GPU, with 4 GB, a Billing of 6.5 and half a kWh."""
    return PriceList(Tariffs(tuple(rates)).rates, ZoneInfo("UTC"))(COMPLETE._replace(**fields))


@pytest.mark.parametrize(
    "limit",
    [{"queue": "short"}, {"cluster": "alpha"}, {"qos": "normal"}, {"gpu_model": "a100"}, {"project": "virology"}],
)
def test_a_limited_rate_inherits_what_it_does_not_set(limit):
    rates = [Rate(JANUARY, core_hour=TWO, **limit), GENERAL]
    assert charge(rates) == 9
    assert charge(rates, end_reason="node-failure") == 0
    assert charge(rates, queue="x", cluster="x", qos=None, gpu_model="x", project_name="x") == Decimal("1.4")


def test_a_later_rate_keeps_earlier_terms_and_zero_or_an_empty_list_ends_one():
    assert charge([GENERAL, Rate(MARCH, core_hour=ONE)]) == 5
    assert charge([GENERAL, Rate(MARCH, core_hour=ONE)], end_reason="node-failure") == 0
    assert charge([GENERAL, Rate(MARCH, gpu_hour=Decimal(0), exempt=())], end_reason="node-failure") == Decimal("0.4")


def test_the_start_fixes_the_rates():
    rates, end = [GENERAL, Rate(APRIL, core_hour=ONE)], datetime(2026, 4, 1, 0, 30, tzinfo=UTC)
    assert charge(rates, start_time=end - timedelta(hours=1), end_time=end) == Decimal("1.4")
    assert charge(rates, start_time=None, end_time=end) == Decimal("1.4")
    assert charge(rates, start_time=None, end_time=end + timedelta(minutes=30)) == 5
    assert charge(rates[1:], start_time=None, end_time=end) is None


@pytest.mark.parametrize(
    ("prices", "fields", "expected"),
    [
        ("memory_gb_hour", {}, 4),
        ("memory_gb_hour", {"requested_memory": None}, 1),
        ("billing_hour", {}, Decimal("6.5")),
        ("kwh", {}, Decimal("0.5")),
        ("core_hour kwh", {"energy": None}, 4),
        ("core_hour gpu_hour", {"gpus": None}, 4),
        ("core_hour billing_hour", {"wall_time": 0, "processors": None, "billing": None}, 0),
        ("kwh", {"energy": None}, None),
        ("billing_hour kwh", {"billing": None}, None),
        ("core_hour gpu_hour", {"processors": None}, None),
        ("core_hour", {"wall_time": 10**12, "processors": 10**9}, None),
    ],
)
def test_each_price_has_its_quantity(prices, fields, expected):
    assert charge([Rate(JANUARY, **dict.fromkeys(prices.split(), ONE))], **fields) == expected


def test_a_rate_for_both_settles_two_that_disagree():
    rivals = [Rate(JANUARY, queue="short", core_hour=ONE), Rate(MARCH, qos="normal", core_hour=TWO)]
    with pytest.raises(InvalidValue, match='add a rate for queue "short" and qos "normal" since 2026-03-01'):
        charge(rivals)
    assert charge([*rivals, Rate(MARCH, queue="short", qos="normal", core_hour=Decimal(3))]) == 12


def test_a_file_is_refused_exactly_when_some_run_would_have_two_prices():
    names, days, dice, refused = ("queue", "qos", "cluster"), (JANUARY, MARCH), random.Random(16), 0
    for _ in range(300):
        rates = [
            Rate(dice.choice(days), core_hour=dice.choice([ONE, TWO]), **{n: dice.choice([None, *"ab"]) for n in names})
            for _ in range(dice.randint(2, 5))
        ]
        is_ambiguous = any(
            (a.limits, a.since) == (b.limits, b.since) and a.core_hour != b.core_hour for a, b in product(rates, rates)
        )
        expected = {}
        for day, *values in product(days, *["abc"] * 3):
            run = frozenset(zip(names, values, strict=True))
            latest = {r.limits: r for r in sorted(rates, key=lambda r: r.since) if r.since <= day and r.limits <= run}
            best = {rate.core_hour for limits, rate in latest.items() if len(limits) == max(map(len, latest))}
            is_ambiguous |= len(best) > 1
            expected[day, run] = best.pop() * 4 if best else None
        if is_ambiguous:
            refused += 1
            with pytest.raises(InvalidValue, match="two rates"):
                Tariffs(tuple(rates))
            continue
        price = PriceList(Tariffs(tuple(rates)).rates, ZoneInfo("UTC"))
        for (day, run), amount in expected.items():
            start = datetime(day.year, day.month, 1, tzinfo=UTC)
            assert price(COMPLETE._replace(start_time=start, **dict(run))) == amount
    assert 30 < refused < 270


def test_explain_names_the_rates_and_a_stored_charge_that_differs(tmp_path):
    site = Site(tmp_path)
    settings = tmp_path / "guacs.toml"
    settings.write_text(settings.read_text().replace("# currency", "currency"))
    site.configure("[[tariffs.rates]]\nsince = 2026-01-01\ncore_hour = 0.1\ngpu_hour = 1\nexempt = 'node-failure'")
    with site:
        site.client().publish([ended(1, charge=None), ended(2), ended(3, charge=None, end_reason="node-failure")])
    site.configure("[[tariffs.rates]]\nsince = 2026-02-01\nqueue = 'short'\ncore_hour = 2")

    def explained(job):
        lines = guacs("bank", "explain", job, "--site", tmp_path, "--to", "json").stdout.splitlines()
        return [tuple(map(json.loads(line).get, ("Item", "Quantity", "Amount", "Why"))) for line in lines]

    assert explained(1) == [
        ("core_hour", 4, 8, 'the rate for queue "short" since 2026-02-01'),
        ("gpu_hour", 1, 1, "the rate for all runs since 2026-01-01"),
        ("by the rates", None, 9, None),
        ("stored Charge", None, 1.4, "differs by -7.6; `guacs history reprice` would replace it"),
    ]
    assert "from the log" in explained(2)[-1][-1]
    assert explained(3)[-2][2:] == (0, "node-failure is exempt, by the rate for all runs since 2026-01-01")
    assert "no finished run" in guacs("bank", "explain", "4", "--site", tmp_path, status=1).stderr
