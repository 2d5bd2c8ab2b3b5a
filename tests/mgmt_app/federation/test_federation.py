"""Two real sites, as reports, listings and quotas see them."""

import csv
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import islice

import lxml.html
import pytest

from guacs.protocol.selection import Selection
from mgmt_app.federation.answers import Cause
from mgmt_app.federation.settings import SiteEntry
from mgmt_app.federation.sites import Federation
from mgmt_app.quotas import quota_statuses
from tests.support.needs import CHECKOUT
from tests.support.records import COMPLETE, NOON, at, ended
from tests.support.site import guacs

ALICE = COMPLETE.grid_id
SCRIPT = "<script>alert(1)</script>"
MARCH = "since = 2026-03-01\n"


def run(number, **fields):
    """Four core-hours."""
    return ended(number, **{"end_time": at(60 + number), "charge": Decimal("1.5"), "exec_host": "node1", **fields})


@pytest.fixture(scope="module")
def a(start_site):
    site = start_site("University A", "BRL")
    never_ran = dict.fromkeys(["start_time", "wall_time", "cpu_time", "charge"])
    site.client().publish(
        [
            run(1),
            run(3, status="failed", job_name=SCRIPT),
            run(5, user_name="bob", grid_id=None, project_name="=physics", cpu_time=None),
            run(7, status="aborted", **never_ran),
        ]
    )
    return site


@pytest.fixture(scope="module")
def b(start_site):
    site = start_site("Company B", "USD", "Asia/Tokyo", [CHECKOUT / "examples" / "policies" / "analyst.xml"])
    site.client().publish([run(2, user_name="grid007"), run(4, user_name="bob", grid_id=None, project_name="=physics")])
    return site


def report(*arguments, **options):
    result = guacs("report", "--to", "json", *arguments, **options)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def test_one_site_has_exactly_the_promised_columns(a):
    result = guacs("report", "--by", "project,month", "--to", "csv", env=a.environment("Operator"))
    assert result.stdout.splitlines() == [
        "ProjectName,month,Jobs,Completed,Failed,Aborted,CoreHours,CpuHours,GpuHours,Charge,RunningCoreHours",
        "'=physics,2026-03,1,1,0,0,4,,1,1.5,0",
        "virology,2026-03,3,1,1,1,8,3.889167,2,3,0",
    ]
    assert result.stderr == "At University A, CpuHours leaves out some runs with no CpuTime.\n"


def test_the_table_for_people_is_rounded_and_aligned(a):
    assert guacs("report", "--by", "user", env=a.environment("Operator")).stdout.splitlines() == [
        "UserName  Jobs  Completed  Failed  Aborted  CoreHours  CpuHours  GpuHours  Charge  RunningCoreHours",
        "alice        3          1       1        1       8.00      3.89      2.00    3.00              0.00",
        "bob          1          1       0        0       4.00         -      1.00    1.50              0.00",
    ]


def test_a_withheld_sum_is_absent_and_a_withheld_key_is_refused(a):
    [row], said = report(env=a.environment("Enterprise"))
    assert row == {"Jobs": 4, "Completed": 2, "Failed": 1, "Aborted": 1, "CpuHours": 3.889167, "Charge": 4.5}
    assert "University A withholds WallTime, Processors and Gpus" in said
    rows, said = report("--by", "user", env=a.environment("Enterprise"), status=1)
    assert not rows and "UserName is withheld" in said


def test_a_refusal_or_a_wrong_key_prints_no_report(a):
    rows, said = report("--url", a.url, status=1)
    assert not rows and "refused" in said
    assert "did you mean project?" in report("--by", "projet", env=a.environment(), status=2)[1]


def test_unlike_currencies_are_never_added(a, b, federation_file):
    [row], _ = report("--federation", federation_file((a, "Operator"), (b, "University")))
    assert (row["Jobs"], row["CoreHours"], row["Charge (BRL)"], row["Charge (USD)"]) == (6, 20, 4.5, 3)
    assert "Charge" not in row


def test_across_sites_a_person_is_their_grid_id_or_else_their_site_and_login(a, b, federation_file):
    rows, _ = report("--by", "user", "--federation", federation_file((a, "Operator"), (b, "University")))
    assert {row["UserName"]: row["Jobs"] for row in rows} == {ALICE: 4, "bob (University A)": 1, "bob (Company B)": 1}


def test_a_site_that_withholds_a_field_still_counts_where_it_can(a, b, federation_file):
    with Federation.from_file(federation_file((a, "Operator"), (b, "Enterprise"))) as federation:
        answer = federation.summarize(["project"])
    assert {total.keys: total.jobs for total in answer.value.groups} == {(None,): 2, ("=physics",): 1, ("virology",): 3}
    hours = answer.value.overall.sums["CoreHours"]
    assert (hours.value, hours.uncounted, hours.partial) == (12, 2, True)
    assert answer.value.groups[0].sums["CoreHours"].value is None
    assert not answer.value.overall.sums["Failed"].partial
    assert "Company B withholds ProjectName" in " ".join(gap.message for gap in answer.gaps)


def test_an_empty_site_does_not_turn_an_unknown_sum_into_zero(a, b, federation_file):
    path = federation_file((a, "Operator"), (b, "Operator"))
    [row], said = report("--job", "5", "--show", "Jobs,CpuHours", "--federation", path)
    assert row == {"Jobs": 1} and "CpuHours leaves out 1 run with no CpuTime" in said


def test_a_job_that_never_ran_used_nothing(a):
    with Federation.of_one_site(SiteEntry("A", a.url, a.token())) as federation:
        hours = federation.summarize((), Selection(job=("1", "7"))).value.overall.sums["CoreHours"]
    assert (hours.value, hours.partial) == (4, False)


def test_the_rest_is_shown_when_sites_are_down_or_refuse(a, b, stopped_site, federation_file):
    path = federation_file((a, "Operator"), ("Company B", b.url, "guacs_wrong"), stopped_site)
    rows, said = report("--by", "site", "--federation", path, status=1)
    assert [(row["site"], row["Jobs"]) for row in rows] == [("University A", 4)]
    assert "Company B refused" in said and "Company C is down" in said


def test_a_site_that_hangs_is_given_up_on(a, federation_file):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hung = ("Company C", f"http://127.0.0.1:{mute.getsockname()[1]}/guacs", "token")
        with Federation.from_file(federation_file(hung, (a, "Operator"), top="timeout = 3")) as federation:
            answer = federation.summarize()
    assert [(gap.site, gap.cause) for gap in answer.gaps if gap.loses_site] == [("Company C", Cause.DOWN)]
    assert (answer.value.overall.jobs, answer.value.overall.partial) == (4, True)


def test_row_rules_and_differing_time_zones_are_declared(a, b, federation_file):
    bob = a.add_caller("bob", "--role", "Researcher", "--user", "bob")
    with Federation.from_file(federation_file((a, "Operator"), (b, "Operator"))) as federation:
        assert Cause.TIME_ZONES in {gap.cause for gap in federation.summarize(["day"]).gaps}
        in_one_zone = federation.summarize(["day"], Selection(timezone="UTC"))
        assert Cause.TIME_ZONES not in {gap.cause for gap in in_one_zone.gaps}
        with federation.as_person(bob) as own:
            answer = own.summarize()
    assert (answer.value.overall.jobs, answer.value.overall.partial) == (1, True)
    assert Cause.ROW_RULES in {gap.cause for gap in answer.gaps}


def test_pages_of_jobs_are_merged_in_order(a, b, federation_file):
    with Federation.from_file(federation_file((a, "Operator"), (b, "Enterprise"))) as federation:
        pages = [federation.page_of_jobs(offset=offset, limit=2).value for offset in (0, 2, 4)]
        everything = [job.record.job_id for job in federation.all_jobs().value]
        at_one_site = federation.only("company b").page_of_jobs(offset=1).value
    assert [[job.record.job_id for job in page.jobs] for page in pages] == [["7", "5"], ["4", "3"], ["2", "1"]]
    assert [page.more for page in pages] == [True, True, False]
    assert everything == ["1", "2", "3", "4", "5", "7"]
    assert [(job.site, job.record.job_id) for job in at_one_site.jobs] == [("Company B", "2")]


def test_the_page_for_a_funder_stands_alone_and_owns_up_to_its_gaps(a, b, stopped_site, federation_file):
    path = federation_file((a, "Operator"), (b, "University"), stopped_site)
    page = lxml.html.fromstring(
        guacs("report", "--by", "JobName", "--to", "html", "--federation", path, status=1).stdout
    )
    figures = {each.findtext("dt"): each.find("dd").text_content().strip() for each in page.iterfind(".//dl/div")}
    assert (figures["Jobs"], figures["Core-hours"], figures["Charge, USD"]) == ("6*", "20*", "3.00*")
    assert SCRIPT in page.xpath("//th/text()")
    assert not page.xpath("//script | //link | //*[@src or @href]")
    assert "This report is incomplete. Company C is down" in page.text_content()


def check(path, *who, status):
    return guacs("quota", "check", "--federation", path, *who, status=status).stdout


def test_a_project_quota_counts_every_site(a, b, federation_file):
    def path(limit):
        quota = f'[[quota]]\nproject = "virology"\ncore_hours = {limit}\n{MARCH}'
        return federation_file((a, "Operator"), (b, "University"), more=quota)

    assert "has used 12 of 13 core-hours (92%)" in check(path(13), "--project", "virology", status=0)
    assert "this job asks for 2" in check(path(13), "--project", "virology", "--core-hours", "2", status=1)
    assert "Over quota" in check(path(12), "--user", "anyone", "--project", "virology", status=1)
    assert "No quota applies" in check(path(12), "--project", "other", status=0)
    [row] = csv.DictReader(guacs("quota", "list", "--to", "csv", "--federation", path(24)).stdout.splitlines())
    assert (row["Project"], row["Used"], row["Percent"], row["Verdict"]) == ("virology", "12", "50", "within")


@pytest.mark.parametrize("holder", ['user = "alice"', f'grid_id = "{ALICE}"'])
@pytest.mark.parametrize("who", [("--user", "alice"), ("--grid-id", ALICE)])
def test_a_personal_quota_follows_the_grid_id_to_another_login(a, b, federation_file, holder, who):
    path = federation_file((a, "Operator"), (b, "University"), more=f"[[quota]]\n{holder}\njobs = 4\n{MARCH}")
    assert "has used 4 of 4 jobs" in check(path, *who, status=1)


def test_a_namesake_at_another_site_is_not_counted(a, b, federation_file):
    path = federation_file((a, "Operator"), (b, "University"), more=f'[[quota]]\nuser = "bob"\njobs = 2\n{MARCH}')
    assert "has used 1 of 2 jobs" in check(path, "--user", "bob", status=0)


@pytest.mark.parametrize(
    ("role", "project", "limit", "cause"),
    [
        ("Enterprise", "virology", "core_hours = 1000", "withholds ProjectName"),
        ("Analyst", "virology", "core_hours = 1000", "withholds ProjectName"),
        ("Publisher", "virology", "core_hours = 1000", "Company B refused"),
        ("University", "virology", "gpu_hours = 1000", "withholds Gpus"),
        ("University", "virology", 'charge = 1000\ncurrency = "BRL"', "charges in USD, not BRL"),
        ("University", "=physics", "cpu_hours = 1000", "CpuHours is unknown for 1 job at University A"),
    ],
)
def test_a_check_never_passes_on_a_sum_that_it_could_not_get(a, b, federation_file, role, project, limit, cause):
    path = federation_file((a, "Operator"), (b, role), more=f'[[quota]]\nproject = "{project}"\n{limit}\n{MARCH}')
    said = check(path, "--project", project, status=1)
    assert said.startswith("Cannot check the quota") and cause in said


def test_a_stopped_site_fails_only_the_checks_that_count_it(a, stopped_site, federation_file):
    quota = f'[[quota]]\nproject = "virology"\ncore_hours = 1000\n{MARCH}'
    for entries in ([(a, "Operator"), stopped_site], [stopped_site, (a, "Operator")]):
        assert "Company C is down" in check(federation_file(*entries, more=quota), "--project", "virology", status=1)
    path = federation_file((a, "Operator"), stopped_site, more=f'{quota}sites = ["University A"]')
    assert "8 of 1,000" in check(path, "--project", "virology", status=0)


def test_a_check_with_no_quotas_at_all_does_not_pass(a):
    assert "there are no quotas" in guacs("quota", "check", "--user", "alice", env=a.environment(), status=1).stderr


@pytest.mark.parametrize(
    ("period", "first", "after"),
    [
        ("day", "2026-03-10", "2026-03-11"),
        ("week", "2026-03-09", "2026-03-16"),
        ("month", "2026-03-01", "2026-04-01"),
        ("quarter", "2026-01-01", "2026-04-01"),
        ("year", "2026-01-01", "2027-01-01"),
    ],
)
def test_a_period_is_the_home_sites_calendar_and_starts_afresh(b, federation_file, period, first, after):
    path = federation_file((b, "Operator"), more=f'[[quota]]\nuser = "bob"\njobs = 9\nperiod = "{period}"')
    end = datetime.fromisoformat(f"{after}T00:00+09:00")
    with Federation.from_file(path) as federation:
        [during], [last_second], [next_one] = (
            quota_statuses(federation, now=now.astimezone(UTC)) for now in (NOON, end - timedelta(seconds=1), end)
        )
    assert (during.since.isoformat(), during.until) == (f"{first}T00:00:00+09:00", end)
    assert (during.used, last_second.used, next_one.used) == (1, 1, 0)


def test_a_long_listing_can_be_read_on_from_any_thread(site, federation_file):
    site.client().publish(map(run, range(1200)))
    with Federation.from_file(federation_file(("A", site.url, site.token()))) as federation:
        jobs, ids = federation.all_jobs().value, []
        for _ in range(13):
            with ThreadPoolExecutor(1) as thread:
                ids += [job.record.job_id for job in thread.submit(list, islice(jobs, 100)).result()]
    assert ids == list(map(str, range(1200)))
