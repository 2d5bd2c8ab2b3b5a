"""Billing, through the commands and a running service."""

import csv
import io
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing as closed_at_end
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from lxml import html

from guacs.bank import closing, credits
from guacs.bank.statements import statement
from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.protocol.view import WHOLE_VIEW
from guacs.site import Site as Folder
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.history import amendments
from tests.guacs.access.editing import add_role, edit
from tests.support.records import ended, event
from tests.support.site import Site, guacs
from tests.support.store import store


def day(month, number=10):
    return datetime(2020, month, number, tzinfo=UTC)


def run(job, start, charge="10", *, end=None, **fields):
    end = end or start + timedelta(hours=1)
    times = {"start_time": start, "end_time": end, "wall_time": (end - start).total_seconds()}
    known = {"submit_time": None, "eligible_time": None, "grid_id": None, "charge": charge and Decimal(charge)}
    return ended(job, **times | known | fields)


class Bank(Site):
    """Its service runs only inside `with`."""

    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.set("currency", "EUR")

    def set(self, name, value):
        file = self.folder / "guacs.toml"
        others = (line for line in file.read_text().splitlines() if not line.startswith(f"{name} ="))
        file.write_text("\n".join([f'{name} = "{value}"', *others]))

    def do(self, *arguments, status=0):
        return guacs(*arguments, "--site", self.folder, status=status).stderr

    def store(self, *events):
        with Folder(self.folder) as site:
            store(site.database, *events)

    def expire(self, before):
        with Folder(self.folder) as site:
            return amendments.expire(site.database, before)

    def statement(self, month):
        with Folder(self.folder) as site, closed_at_end(EmbeddedColumns(site.database, site.folder)) as columns:
            return statement(site, columns, f"2020-{month:02d}", WHOLE_VIEW)

    def lines(self, month):
        return [(each.user, each.kind, each.month, str(each.amount)) for each in self.statement(month).lines]

    def dump(self):
        with closed_at_end(sqlite3.connect(self.folder / "guacs.db")) as database:
            return "\n".join(database.iterdump())


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "site")


@pytest.mark.parametrize(
    ("currency", "amounts"),
    [("EUR", ["34.07", "31.86", "34.07"]), ("JPY", ["34", "32", "34"]), ("KWD", ["34.066", "31.868", "34.066"])],
)
def test_a_run_over_three_months_loses_no_cent_in_previews_or_once_closed(bank, currency, amounts):
    bank.set("currency", currency)
    bank.store(run(1, day(1, 1), "100", end=day(4, 1)))
    expected = [[("alice", "usage", f"2020-0{n}", amount)] for n, amount in enumerate(amounts, 1)] + [[]]
    assert [bank.lines(month) for month in (1, 2, 3, 4)] == expected
    for month in ("2020-02", "2020-03"):
        bank.do("bank", "close", month)
        assert [bank.lines(month) for month in (1, 2, 3, 4)] == expected


def test_what_reaches_a_closed_month_is_a_line_of_the_first_open_one(bank):
    bank.store(run(1, day(1)), run(2, day(1), "5", user_name="bob", source="other"))
    bank.do("bank", "close", "2020-01")
    january = bank.statement(1)
    bank.store(run(1, day(1), "12"), run(3, day(1), "7", user_name="carol"))
    bank.do("history", "delete", "--source", "other", "--yes")
    bank.do("bank", "refund", "3", "--reason", "a node failed")
    bank.do("bank", "adjust", "virology", "--money", "-2.50", "--reason", "goodwill")
    expected = [
        ("alice", "late", "2020-01", "2.00"),
        ("bob", "late", "2020-01", "-5.00"),
        ("carol", "late", "2020-01", "7.00"),
        ("carol", "refund", "2020-01", "-7.00"),
        (None, "adjustment", "2020-02", "-2.50"),
    ]
    assert bank.lines(2) == expected
    assert "5 lines, -5.50 EUR" in bank.do("bank", "close", "2020-02")
    assert (bank.statement(1), bank.lines(2), bank.lines(3)) == (january, expected, [])
    assert bank.dump().count("'bank ") == 4  # in the audit log


def test_a_closed_month_keeps_its_zone_and_currency_and_the_next_begins_where_it_ended(bank):
    bank.store(run(1, day(1, 31) + timedelta(hours=20)), run(2, day(2, 1), "3"))
    bank.do("bank", "close", "2020-01")
    january = bank.statement(1)
    bank.set("timezone", "Asia/Tokyo")
    bank.set("currency", "JPY")
    assert (bank.statement(1), january.total) == (january, 10)
    assert bank.lines(2) == [("alice", "usage", "2020-02", "3")]


def test_sums_may_pass_64_bits(bank):
    bank.store(*(run(job, day(1), "999999999999.99") for job in range(20)))
    bank.do("bank", "close", "2020-01")
    bank.store(*(run(job, day(1), "999999999999.99") for job in range(20, 40)))
    assert bank.statement(1).total == bank.statement(2).total == Decimal("19999999999999.80")


def test_a_refund_follows_a_run_that_is_published_again_in_another_zone(bank):
    bank.store(run(1, day(1)))
    bank.do("bank", "refund", "1", "--reason", "lost")
    bank.do("history", "delete", "--source", "cluster", "--yes")
    assert bank.lines(1) == []
    bank.store(run(1, day(1) + timedelta(hours=3), "11"))
    assert bank.lines(1) == [("alice", "usage", "2020-01", "11.00"), ("alice", "refund", "2020-01", "-11.00")]
    assert "already refunded" in bank.do("bank", "refund", "1", "--reason", "lost", status=1)


def test_retention_spares_what_is_not_billed_and_nothing_is_billed_twice(bank):
    runs = [run(1, day(1)), run(2, day(1, 31), "4", end=day(2, 2)), run(3, day(2))]
    bank.store(*runs)
    bank.do("bank", "close", "2020-01")
    before = bank.statement(1), bank.statement(2)
    assert bank.expire(day(12)) == 1
    bank.store(*runs)
    assert (bank.statement(1), bank.statement(2)) == before
    assert "retention" in bank.do("bank", "refund", "1", "--reason", "lost", status=1)
    bank.store(run(4, day(1, 20), "6"))
    assert bank.expire(day(12)) == 2
    assert bank.lines(2) == [("alice", "usage", "2020-02", "12.00"), ("alice", "late", "2020-01", "6.00")]


@pytest.mark.parametrize("asked", ["alice", "/CN=Alice Souza", "expired"])
def test_forgetting_changes_only_the_name(bank, asked):
    hers = {"grid_id": "/CN=Alice Souza"}
    bank.store(run(1, day(1), "1.004", **hers), run(2, day(1), user_name="alice.b"), run(3, day(1), **hers))
    bank.do("bank", "close", "2020-01")
    bank.do("bank", "refund", "3", "--reason", "Alice and alice.b asked")
    if asked == "expired":
        assert bank.expire(day(12)) == 3
    before = [bank.lines(month) for month in (1, 2)]
    bank.do("forget", "alice" if asked == "expired" else asked, "--yes")
    alias = bank.lines(1)[0][0]

    assert alias.startswith("forgotten-")
    renamed = [[(alias if user == "alice" else user, *rest) for user, *rest in lines] for lines in before]
    assert [bank.lines(month) for month in (1, 2)] == renamed
    assert bank.statement(2).lines[0].reason == f"{alias} and alice.b asked"
    assert "alice" not in bank.dump().lower().replace("alice.b", "")


def test_a_closing_that_has_read_a_name_does_not_bring_it_back(bank):
    bank.store(run(1, day(1)))
    with Folder(bank.folder) as site:
        drafted = closing.draft(site, closing.begin(site, "2020-01"))
        bank.do("forget", "alice", "--yes")
        with pytest.raises(GuacsError, match="run it again"):
            closing.finish(site, drafted)
    bank.do("bank", "close", "2020-01")
    assert "alice" not in bank.dump()


def test_bad_input_is_named_and_changes_nothing(bank):
    bank.store(run(1, day(1)), run(2, day(2), None), run(2, day(3)), event("JobStarted", 9, start_time=day(2)))
    bank.do("bank", "close", "2020-01")
    bank.do("bank", "refund", "1", "--reason", "lost")
    before = bank.dump()
    for arguments, status, words in [
        ("close 2020-01", 1, "already closed"),
        ("close 2020-03", 1, "the next is 2020-02"),
        ("close 2019-12", 1, "in order"),
        ("close 8000-01", 1, "not over"),
        ("close 2020-13", 2, "not a month"),
        ("close 2020-02", 1, "1 open run"),
        ("close 2020-02", 1, "1 run with no price"),
        ("refund 1 --reason x", 1, "already refunded"),
        ("refund 7 --reason x", 1, "no job"),
        ("refund 9 --reason x", 1, "still running"),
        ("refund 2 --reason x", 1, "has 2 runs"),
        ("refund 2 --source elsewhere --reason x", 1, "no such run"),
        ("refund 2 --end soon --reason x", 2, "soon"),
        ("refund 2 --end 2020-03-10T01:00 --reason=", 1, "reason is empty"),
        ("adjust nothing --money 1 --reason x", 1, "no project"),
        ("adjust virology --money 0 --reason x", 1, "change nothing"),
        ("adjust virology --money 0.001 --reason x", 1, "smallest unit"),
        ("adjust virology --money 1,50 --reason x", 2, "not a decimal"),
        ("adjust virology --money NaN --reason x", 2, "not a decimal"),
        ("adjust virology --money 1 --reason \udce9", 1, "encoding"),
        (f"adjust virology --money 1 --reason {'x' * 1001}", 1, "limit"),
    ]:
        assert words in bank.do("bank", *arguments.split(), status=status), arguments
    assert bank.dump() == before
    assert "10.00 EUR" in bank.do("bank", "refund", "2", "--end", "2020-03-10T01:00", "--reason", "lost")
    assert "1 open run" in bank.do("bank", "close", "2020-02", "--yes")


def test_administrators_who_act_at_once_close_and_refund_once(tmp_path, database_url):
    bank = Bank(tmp_path / "site", database=database_url)
    bank.store(run(1, day(1)), run(2, day(1), "3"))

    def succeeds(action):
        with Folder(bank.folder) as site:
            try:
                return bool(action(site))
            except GuacsError:
                return False

    actions = [lambda site: closing.close(site, "2020-01"), lambda site: credits.refund(site, "1", "lost")] * 3
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(succeeds, actions))
    assert (sum(results[::2]), sum(results[1::2])) == (1, 1)
    assert bank.statement(1).total + bank.statement(2).total == 3


def test_a_backup_restored_into_either_database_has_the_whole_ledger(bank, tmp_path, database_url):
    bank.store(run(1, day(1), "1.004"), run(2, day(1)))
    bank.do("bank", "close", "2020-01")
    bank.do("bank", "refund", "2", "--reason", "lost")
    bank.do("database", "backup", tmp_path / "backup")
    guacs("database", "restore", tmp_path / "backup", "--site", tmp_path / "new", "--database", database_url)
    restored = Bank(tmp_path / "new", exists=True)
    for each in (bank, restored):
        each.store(run(3, day(1), "1.004"))
        each.do("bank", "close", "2020-02")
    assert [restored.statement(month) for month in (1, 2)] == [bank.statement(month) for month in (1, 2)]
    assert restored.lines(2) == [("alice", "late", "2020-01", "1.01"), ("alice", "refund", "2020-01", "-10.00")]
    assert "already refunded" in restored.do("bank", "refund", "2", "--reason", "lost", status=1)


def test_every_format_has_the_lines_and_text_stays_text(bank):
    project, user, reason = "=1+1", "<script>alert(1)</script>", "<b>lost</b> & found"
    bank.store(run(1, day(1), "1234.5", project_name=project, user_name=user), run(2, day(1), project_name=None))
    bank.do("bank", "adjust", project, "--money", "-2", "--reason", reason)
    bank.do("bank", "close", "2020-01")
    with bank:
        as_csv, as_json, table, page, preview = (
            guacs("statement", *arguments, env=bank.environment("Operator"))
            for arguments in (
                ("2020-01", "--to", "csv"),
                ("2020-1", "--to", "json"),
                ("2020-01",),
                ("2020-01", "--to", "html", "--project", project),
                ("2020-02", "--to", "html"),
            )
        )
    assert list(csv.reader(io.StringIO(as_csv.stdout))) == [
        ["Project", "UserName", "Kind", "For", "CoreHours", "GpuHours", "Amount"],
        ["'=1+1", user, "usage", "2020-01", "4", "1", "1234.5"],
        ["'=1+1", "", "adjustment", "2020-01", "0", "0", "-2"],
        ["", "alice", "usage", "2020-01", "4", "1", "10"],
    ]
    assert [json.loads(line)["Amount"] for line in as_json.stdout.splitlines()] == [1234.5, -2, 10]
    assert "1,234.50" in table.stdout
    assert "Total: 1,242.50 EUR" in table.stderr
    document = html.fromstring(page.stdout)
    assert not document.xpath("//script | //b")
    assert all(text in document.text_content() for text in (user, reason, "1,232.50 EUR", "January 2020"))
    assert "alice" not in page.stdout
    assert ("Preview" in page.stdout, "Preview" in preview.stdout) == (False, True)


def test_a_caller_sees_only_what_its_grants_show(bank):
    bank.store(run(1, day(1)), run(2, day(1), "5", user_name="bob"), run(3, day(1), "7", project_name="physics"))
    bank.do("bank", "refund", "2", "--reason", "bob's mistake")
    bank.do("bank", "adjust", "virology", "--money", "1", "--reason", "alice's disk")
    bank.do("bank", "close", "2020-01")
    bank.do("project", "set", "virology", "--leads", "lena")
    for role, *options in [
        ("Finance", "--fields", "ProjectName,Charge"),
        ("Planner", "--fields", "UserName,WallTime,Processors", "--rows", "ProjectName equals virology"),
        ("Own", "--fields", "*", "--rows", "UserName equals bob"),
        ("Queue", "--fields", "*", "--rows", "Queue equals short"),
        ("Masked", "--fields", "ProjectName,UserName,Charge", "--pseudonyms", "ProjectName,UserName"),
    ]:
        add_role(bank, role, "--read", "Statement", *options)

    def seen(client, project=None):
        lines = client.statement("2020-01", project).lines
        return [(x.project, x.user, x.kind, x.core_hours, x.amount, x.reason) for x in lines]

    with bank:
        everything = seen(bank.client("Operator"))
        lead = bank.client(token=bank.add_caller("lena", "--role", "Lead", "--user", "lena"))
        assert (seen(lead), seen(lead, "physics")) == (everything[1:], [])
        assert seen(bank.client("Finance")) == [
            ("physics", None, "usage", None, 7, None),
            ("virology", None, "usage", None, 15, None),
            ("virology", None, "refund", None, -5, None),
            ("virology", None, "adjustment", None, 1, None),
        ]
        assert seen(bank.client("Planner")) == [
            (None, "alice", "usage", 4, None, None),
            (None, "bob", "usage", 4, None, None),
            (None, "bob", "refund", -4, None, None),
        ]
        assert seen(bank.client("Own")) == [line for line in everything if line[1] == "bob"]
        assert seen(bank.client("Own"))[1][-1] == "bob's mistake"
        assert seen(bank.client("Queue")) == []
        masked = seen(bank.client("Masked"))
        assert all(name.startswith("anon-") for line in masked for name in line[:2] if name)
        assert masked == sorted(masked, key=lambda line: (line[0], line[1] or "z"))
        assert seen(bank.client("Masked"), "physics") == []
        assert seen(bank.client("Masked"), masked[0][0]) == [line for line in masked if line[0] == masked[0][0]]
        for role, project in (("Planner", "virology"), ("University", None), ("Enterprise", None), ("Publisher", None)):
            with pytest.raises(AccessDenied):
                seen(bank.client(role), project)


def test_a_narrow_rule_for_any_property_gives_no_statement(bank):
    bank.store(run(1, day(1)))
    edit(bank, "operator.permissions.xml", ">*<", ">JobId EndTime Status ProjectName Charge<")
    add_role(bank, "Finance", "--read", "Statement", "--fields", "Charge")
    assert "a rule for any property" in guacs("policy", "explain", "Operator", "--site", bank.folder).stdout
    with bank:
        assert len(list(bank.client("Operator").records())) == 1
        with pytest.raises(AccessDenied):
            bank.client("Operator").statement("2020-01")
        both = bank.client(token=bank.add_caller("both", "--role", "Operator", "--role", "Finance"))
        assert [(line.project, line.amount) for line in both.statement("2020-01").lines] == [(None, 10)]
