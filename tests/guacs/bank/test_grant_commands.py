"""`guacs bank grant`, `withdraw`, `guacs balance` and the alerts, with a running service."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from guacs.bank import granting
from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.site import Site as SiteFolder
from tests.guacs.access.editing import edit
from tests.support.records import ended, event
from tests.support.site import Site, guacs
from tests.support.soap import call

ALWAYS = ("--since", "2000", "--until", "3000")
USED = {"half": 50, "nearly": 90, "spent": 120, "ending": 1, "=<b>&": 0}


def bank(site, *arguments, status=0):
    return guacs("bank", *arguments, "--site", site.folder, status=status)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def as_role(site, role, *arguments):
    return guacs(*arguments, "--to", "json", "--url", site.url, "--token", site.token(role))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    now = datetime.now(UTC).replace(microsecond=0)
    times = {"start_time": now - timedelta(days=30, hours=1), "end_time": now - timedelta(days=30)}
    with Site(tmp_path_factory.mktemp("site"), timezone="America/Sao_Paulo") as site:
        site.client().publish(ended(name, **times, project_name=name, processors=used) for name, used in USED.items())
        site.client().publish([event("JobStarted", "open", start_time=now, project_name="just begun")])
        for name in USED:
            until = (now + timedelta(days=3)).isoformat() if name == "ending" else "3000"
            bank(site, "grant", name, "--core-hours", 100, "--since", "2000", "--until", until, "--note", "a call")
        yield site


def test_balance_prints_a_row_for_each_current_grant(site):
    bank(site, "grant", "just begun", "--gpu-hours", "0.5", "--since", "2900", "--until", "3000")
    assert {row["Project"]: row["Used"] for row in rows(as_role(site, "Operator", "balance"))} == USED
    [row] = rows(as_role(site, "Operator", "balance", "--project", "spent"))
    assert row.pop("RunsOut")
    figures = {"Granted": 100, "Used": 120, "Reserved": 0, "Left": -20}
    assert row == {"Project": "spent", "Measure": "CoreHours", **figures, "Until": "3000-01-01T03:00:00Z"}
    assert "no current grant" in as_role(site, "Operator", "balance", "--project", "nobody").stderr
    assert len(call(site.url, site.token(), "<g:GetBalances/>").xpath("/*/*[last()]/*/*")) == len(USED)


@pytest.mark.parametrize("role", ["University", "Enterprise", "Publisher"])
def test_partners_get_no_balances(site, role):
    with pytest.raises(AccessDenied, match="may not read Balance"):
        site.client(role).balances()


def test_a_lead_sees_the_balances_of_their_projects(site):
    guacs("project", "set", "half", "--lead", "alice", "--site", site.folder)
    lead = site.client(token=site.add_caller("lead", "--role", "Lead", "--user", "alice"))
    assert [(each.project, each.used, each.reserved) for each in lead.balances()] == [("half", 50, 0)]
    assert lead.balances("spent") == []


def test_a_rule_for_any_property_gives_no_balance_if_its_grant_withholds_anything(tmp_path):
    site = Site(tmp_path)
    edit(site, "operator.permissions.xml", ">*<", ">JobId Status ProjectName StartTime EndTime WallTime Processors<")
    with site:
        assert site.client("Operator").summarize().groups
        with pytest.raises(AccessDenied):
            site.client("Operator").balances()


def test_alerts_tell_of_grants_to_those_who_may_see_them(site):
    def titles(role):
        return {row["Title"] for row in rows(as_role(site, role, "alerts", "--all")) if row["Kind"] == "grant"}

    states = {"nearly": "is nearly spent", "spent": "is spent", "ending": "ends soon"}
    assert titles("Operator") == {f'A grant of "{name}" at University A {state}' for name, state in states.items()}
    assert titles("University") == set()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("grant", "hafl", "--core-hours", 1, *ALWAYS), 1, "did you mean half?"),
        (("grant", "zzz", "--core-hours", 1, *ALWAYS), 1, "guacs project set"),
        (("grant", "half", "--core-hours", -1, *ALWAYS), 1, "above 0"),
        (("grant", "half", "--core-hours", 0, *ALWAYS), 1, "above 0"),
        (("grant", "half", "--core-hours", "nan", *ALWAYS), 2, "not a decimal number"),
        (("grant", "half", "--core-hours", "1,000", *ALWAYS), 2, "not a decimal number"),
        (("grant", "half", "--core-hours", "1e12", *ALWAYS), 2, "limit"),
        (("grant", "half", *ALWAYS), 2, "give one of"),
        (("grant", "half", "--core-hours", 1, "--gpu-hours", 1, *ALWAYS), 2, "give one of"),
        (("grant", "half", "--money", 1, *ALWAYS), 1, "needs a currency"),
        (("grant", "half", "--core-hours", 1, "--since", "2026", "--until", "2026"), 1, "must be after --since"),
        (("grant", "half", "--core-hours", 1, "--since", "2026", "--until", "9998"), 1, "within the years"),
        (("withdraw", 999, "--reason", "typo"), 1, "not a grant"),
        (("withdraw", 1, "--reason", " "), 1, "reason is empty"),
    ],
)
def test_nonsense_is_refused_and_changes_nothing(site, arguments, status, words):
    before = bank(site, "log", "--to", "json").stdout
    assert words in bank(site, *arguments, status=status).stderr
    assert bank(site, "log", "--to", "json").stdout == before


def test_of_several_withdrawals_at_once_one_is_made(tmp_path, database_url):
    def withdraw(_):
        with SiteFolder(tmp_path) as folder:
            try:
                return granting.withdraw(folder, 1, "too much").amount
            except GuacsError as error:
                return str(error)

    with Site(tmp_path, database=database_url) as site:
        site.client().publish([ended()])
        bank(site, "grant", "virology", "--core-hours", "1e9", *ALWAYS)
        assert len(site.client().balances("virology")) == 1
        with ThreadPoolExecutor(3) as pool:
            outcomes = list(pool.map(withdraw, range(3)))
        assert sorted(outcomes, key=str) == [Decimal(10**9), *["grant 1 was already withdrawn, by entry 2"] * 2]
        assert site.client().balances() == []
    what = "1000000000 core-hours from 2000-01-01 until 3000-01-01"
    log = [(row["Kind"], row["What"], row.get("Why")) for row in rows(bank(site, "log", "--to", "json"))]
    assert log == [("grant", what, None), ("withdraw", f"grant 1: {what}", "too much")]
