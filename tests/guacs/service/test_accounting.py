"""Our own operations, through the client."""

import random
from datetime import datetime
from decimal import Decimal

import pytest

from guacs.protocol.errors import AccessDenied, ServiceFault
from guacs.protocol.events import Event
from guacs.protocol.selection import Selection, parse_bound
from guacs.protocol.usage import Sum
from tests.support.histories import random_record
from tests.support.records import at, ended, event
from tests.support.site import Site, guacs
from tests.support.soap import call


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), timezone="America/Sao_Paulo") as site:
        first_hours_of_april = datetime.fromisoformat("2026-04-01T01:00:00Z")
        site.client("Publisher").publish(
            [
                ended(1),
                ended(2, user_name="bob", status="failed", cpu_time=None, end_time=first_hours_of_april),
                event("JobStarted", 3, start_time=at(0), user_name="bob", command="secret"),
                event("JobCurrentStatus", 3, memory=7),
            ]
        )
        yield site


def test_periods_are_the_sites_unless_a_zone_is_given(service):
    def months(**filters):
        summary = service.client().summarize(["month"], Selection(**filters))
        return {group.keys[0]: group.jobs for group in summary.groups}

    assert months() == months(until=parse_bound("2026-04")) == {"2026-03": 2}
    assert months(timezone="UTC") == {"2026-03": 1, "2026-04": 1}
    assert months(timezone="UTC", since=parse_bound("2026-04-01")) == {"2026-04": 1}
    assert months(until=parse_bound("2026-04-01T01:00Z")) == months(where="g:UserName = 'bob'") == {"2026-03": 1}


def test_a_sum_counts_what_lacks_its_field_and_a_withheld_one_is_absent(service):
    [whole], [partial] = (service.client(role).summarize().groups for role in ("University", "Enterprise"))
    assert whole.sums["CoreHours"] == Sum(Decimal(8))
    assert whole.sums["CpuHours"] == partial.sums["CpuHours"] == Sum(Decimal("1.944583"), lacking=1)
    assert partial.sums["Charge"] == Sum(Decimal("24.691356"))
    assert set(partial.sums) == {"Completed", "Failed", "Aborted", "CpuHours", "Charge"}


def test_running_jobs_are_for_those_who_may_subscribe(service):
    [job] = service.client("University").running_jobs()
    assert (job.record.user_name, job.record.memory, job.record.command) == ("bob", 7, None)
    with pytest.raises(AccessDenied):
        service.client("Enterprise").running_jobs()


@pytest.mark.parametrize(
    ("operation", "content", "words"),
    [
        ("SummarizeUsage", "<g:GroupBy>Mnth</g:GroupBy>", "did you mean month"),
        ("SummarizeUsage", "<g:GroupBy>user</g:GroupBy><g:GroupBy>UserName</g:GroupBy>", "twice"),
        ("SummarizeUsage", "<g:Selection><g:TimeZone>../Mars</g:TimeZone></g:Selection>", "not a time zone"),
        ("FindJobs", "<g:Selection><g:User>bob</g:User></g:Selection>", "did you mean UserName"),
        ("FindJobs", "<g:Selection><g:Since>01/02/2026</g:Since></g:Selection>", "not a date"),
        ("FindJobs", "<g:Limit>-1</g:Limit>", "negative"),
        ("GetChanges", "<g:Cursor>ação</g:Cursor>", "not one that this site gave out"),
    ],
)
def test_a_mistake_gets_a_fault_that_names_it(service, operation, content, words):
    answer = call(service.url, service.token(), f"<g:{operation}>{content}</g:{operation}>")
    assert answer.fault == "InvalidRequestFault"
    assert words in answer.message


@pytest.mark.parametrize(
    "request_",
    [
        "<g:FindJobs/>",
        "<g:SummarizeUsage><g:GroupBy>host</g:GroupBy></g:SummarizeUsage>",
        "<g:GetRunningJobs/>",
        "<g:GetChanges/>",
        "<g:GetStatement><g:Month>2026-03</g:Month></g:GetStatement>",
    ],
)
def test_each_reply_fits_our_schema(service, request_):
    assert len(call(service.url, service.token(), request_).xpath("/*/*[last()]/*/*")) > 0


def test_a_partner_keeps_a_copy_in_step_through_additions_corrections_and_deletions(tmp_path, database_url):
    def catch_up(cursor):
        while True:
            page = partner.changes(cursor, limit=7)
            for change in page.changes:
                assert change.old != change.new
                if change.old:
                    copy.remove(change.old)
                if change.new:
                    copy.append(change.new)
            cursor = page.cursor
            if not page.more:
                return cursor

    seeded, copy, cursor, stored = random.Random(3), [], None, []
    with Site(tmp_path, database=database_url) as site:
        partner = site.client("Enterprise")
        for round_ in range(6):
            added = [random_record(seeded, f"{round_}.{number}") for number in range(15)]
            stored += added
            corrected = [each._replace(job_name=f"name {round_}") for each in seeded.sample(stored, 4)]
            hidden = [each._replace(queue=f"queue {round_}") for each in seeded.sample(stored, 4)]
            site.client("Publisher").publish(map(Event.ended, added + corrected + hidden), notify=bool(round_ % 2))
            if round_ % 3 == 1:
                guacs("history", "delete", "--site", tmp_path, "--source", "grid", "--since", "2026-03", "--yes")
            cursor = catch_up(cursor)
            assert sorted(copy, key=repr) == sorted(partner.records(), key=repr)
        assert 45 < len(copy) < 90
        guacs("caller", "change", "enterprise", "--role", "University", "--site", tmp_path)
        with pytest.raises(ServiceFault, match="start again"):
            partner.changes(cursor)
