"""WS-ResourceProperties, WSDM and the shipped roles, against a running service."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
import urllib3
from lxml import etree

from guacs.protocol.errors import AccessDenied
from guacs.protocol.events import Topic
from guacs.protocol.record import CORE_FIELDS, FIELD, Record
from guacs.protocol.selection import Selection
from guacs.protocol.view import Action
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.records import event_xml
from guacs.protocol.wire.soap import DRAFT, FINAL, SOAP_1_1, SOAP_1_2
from tests.support.records import COMPLETE, at, ended, event
from tests.support.soap import call

NINE = {"JobId", "StartTime", "EndTime", "JobName", "FromHost", "GridId", "CpuTime", "Charge", "Status"}
HISTORY = "<rp:GetResourceProperty>g:JobHistory</rp:GetResourceProperty>"
EVERY_DIALECT = pytest.mark.parametrize(
    "dialect",
    [{"soap": soap, "generation": generation} for soap in (SOAP_1_1, SOAP_1_2) for generation in (FINAL, DRAFT)],
    ids=lambda each: f"{each['soap'].version}-{each['generation'].name}",
)


def query(xpath, dialect=ns.XPATH_DIALECT):
    expression = f'<rp:QueryExpression Dialect="{dialect}">{xpath}</rp:QueryExpression>'
    return f"<rp:QueryResourceProperties>{expression}</rp:QueryResourceProperties>"


def update(*values, how="Update"):
    return f"<rp:SetResourceProperties><rp:{how}>{''.join(values)}</rp:{how}></rp:SetResourceProperties>"


def names(elements):
    return {etree.QName(each).localname for each in elements}


@pytest.fixture(scope="module", autouse=True)
def history(service):
    service.client("Publisher").publish([ended(1), event("JobStarted", "running", start_time=at(0))])


@pytest.mark.parametrize(
    ("role", "fields"),
    [("University", {field.name for field in CORE_FIELDS}), ("Enterprise", NINE), ("Operator", set(FIELD))],
)
@pytest.mark.parametrize("request_", [HISTORY, query("/*/g:JobHistory"), "<rp:GetResourcePropertyDocument/>"])
def test_each_role_gets_exactly_its_fields_of_a_complete_record(service, role, fields, request_):
    assert len(CORE_FIELDS) == 19
    assert names(call(service.url, service.token(role), request_).xpath("//g:JobHistory[g:JobId='1']/*")) == fields


@pytest.mark.parametrize("name", ["alice", "nobody"])
def test_enterprise_learns_nothing_by_filtering_on_a_withheld_field(service, name):
    enterprise = service.client("Enterprise")
    with pytest.raises(AccessDenied, match="UserName"):
        list(enterprise.query(f"count(//g:JobHistory[g:UserName='{name}'])"))
    assert list(enterprise.query(f"count(//g:JobHistory[*='{name}'])")) == [0]


@pytest.mark.parametrize("token", [None, "not-a-token"])
@pytest.mark.parametrize(
    "request_",
    [
        HISTORY,
        query("1 + 1"),
        update(event_xml(ended("forged"))),
        update("<g:JobHistory/>"),
        "<rp:GetResourcePropertyDocument/>",
        "<rp:GetResourceProperty>g:Disclosure</rp:GetResourceProperty>",
        "<rp:GetResourceProperty>g:Misspelt</rp:GetResourceProperty>",
        "<wsnt:Subscribe/>",
        "<wsnt:CreatePullPoint/>",
        "<rl:Destroy/>",
        "<g:FindJobs/>",
        "<g:SummarizeUsage/>",
        "<g:GetRunningJobs/>",
        "<g:GetChanges/>",
    ],
)
def test_a_stranger_gets_nothing(service, token, request_):
    assert call(service.url, token, request_).fault == "AccessDeniedFault"


def test_a_reader_cannot_write_and_a_publisher_cannot_read(service):
    for role in ("University", "Enterprise", "Operator"):
        with pytest.raises(AccessDenied):
            service.client(role).publish([ended("forged")])
    for request_ in (HISTORY, query("count(/*/*)")):
        assert call(service.url, service.token("Publisher"), request_).fault == "AccessDeniedFault"
    assert list(service.client().records(Selection(job="forged"))) == []


@EVERY_DIALECT
def test_a_reply_uses_the_soap_version_and_generation_of_its_request(service, dialect):
    token, soap, generation = service.token(), dialect["soap"], dialect["generation"]
    several = "".join(f"<rp:ResourceProperty>g:{name}</rp:ResourceProperty>" for name in ("JobHistory", "Disclosure"))
    for request_ in (
        update(event_xml(ended("own", source="own")), how="Insert"),
        HISTORY,
        query("count(/*/g:JobHistory)"),
        query("/*/g:JobHistory[g:JobId='none']"),
        f"<rp:GetMultipleResourceProperties>{several}</rp:GetMultipleResourceProperties>",
        "<rp:GetResourceProperty>wsnt:FixedTopicSet</rp:GetResourceProperty>",
    ):
        answer = call(service.url, token, request_, "<wsa:MessageID>urn:example:1</wsa:MessageID>", **dialect)
        assert (answer.status, answer.fault, answer.content_type) == (200, None, soap.content_type())
        assert etree.QName(answer.root).namespace == soap.namespace
        assert etree.QName(answer.body).namespace == generation.namespaces["rp"]
        assert answer.root.findtext(f"*/{{{generation.namespaces['wsa']}}}RelatesTo") == "urn:example:1"
        assert len(answer.body) or "Set" in request_


@EVERY_DIALECT
@pytest.mark.parametrize(
    ("request_", "fault", "words"),
    [
        (update("<g:JobHistory/>"), "UnableToModifyResourcePropertyFault", "JobHistory cannot be set"),
        (update("<g:Disclosure/>"), "UnableToModifyResourcePropertyFault", "Disclosure cannot be set"),
        (update("<g:JobFaild/>"), "InvalidResourcePropertyQNameFault", "did you mean JobFailed"),
        (update("<g:JobFailed/>"), "InvalidModificationFault", "needs a JobId"),
        (
            '<rp:SetResourceProperties><rp:Delete ResourceProperty="g:JobHistory"/></rp:SetResourceProperties>',
            "UnableToModifyResourcePropertyFault",
            "deleted",
        ),
        (HISTORY.replace("History", "Failed"), "InvalidResourcePropertyQNameFault", "not read"),
        (HISTORY.replace("History", "Histroy"), "InvalidResourcePropertyQNameFault", "did you mean JobHistory"),
        (HISTORY.replace("g:", "x:"), "InvalidResourcePropertyQNameFault", "not declared"),
        (query("/*/g:JobFailed"), "InvalidQueryExpressionFault", "JobFailed"),
        (query("/*["), "InvalidQueryExpressionFault", ""),
        (query("//g:JobHistory[g:UserNam='a']"), "InvalidQueryExpressionFault", "did you mean g:UserName"),
        (query("//g:JobHistory[g:EndTime > '2026-01-01']"), "InvalidQueryExpressionFault", "g:seconds"),
        (query("SELECT 1", "urn:sql"), "UnknownQueryExpressionDialectFault", "XPath 1.0"),
    ],
)
def test_each_mistake_gets_its_standard_fault(service, dialect, request_, fault, words):
    answer = call(service.url, service.token(), request_, **dialect)
    assert answer.fault == (dialect["generation"].faults or {}).get(fault, fault)
    assert words in answer.message
    assert answer.status == (500 if dialect["soap"] is SOAP_1_1 else 400)


def test_the_papers_figures_are_accepted_as_printed(service):
    figure_2 = """<JobStarted>
      <JobId>1.1.1.nodo01.unisinos.br</JobId> <StartTime>2005-09-13 17:24:50</StartTime>
      <JobName>intracel_dynamics</JobName> <Username>a_user</Username> <Queue>nodo01</Queue>
    </JobStarted>"""
    figure_6 = f"""<fs:JobFailed xmlns:fs="{ns.GUACS}" xmlns:fil="urn:another">
      <fil:JobId>1.1.1.nodo01.unisinos.br</fil:JobId> <fil:EndTime>2005-09-13 17:30:50</fil:EndTime>
      <fil:CPUTime>PT15S</fil:CPUTime> <fil:WallTime>PT45M48S</fil:WallTime> <fil:Network>1.000.000</fil:Network>
      <fil:Charge>300</fil:Charge> <fil:Status>failed</fil:Status>
    </fs:JobFailed>"""
    for figure in (figure_2, figure_6):
        assert call(service.url, service.token("Publisher"), update(figure), generation=DRAFT).fault is None
    assert list(service.client().records(Selection(user="a_user"))) == [
        Record(
            job_id="1.1.1.nodo01.unisinos.br",
            job_name="intracel_dynamics",
            user_name="a_user",
            queue="nodo01",
            start_time=datetime(2005, 9, 13, 17, 24, 50, tzinfo=UTC),
            end_time=datetime(2005, 9, 13, 17, 30, 50, tzinfo=UTC),
            cpu_time=15,
            wall_time=2748,
            network=1_000_000,
            charge=Decimal(300),
            status="failed",
            source="publisher",
        )
    ]


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ("<g:Processors>4", "<g:Processors>many", 'Processors "many"'),
        ("<g:Disk>560", "<g:Disk>1.000", 'Disk "1.000" is ambiguous'),
        ("<g:Status>completed", "<g:Status>failed", 'Status "failed" contradicts'),
        ("<g:EndTime>2026-03", "<g:EndTime>2026-13", 'EndTime "2026-13'),
    ],
)
def test_one_bad_event_is_named_and_its_batch_stores_nothing(service, good, bad, words):
    events = [event_xml(ended(number, user_name="batch")) for number in ("a", "b", "c")]
    events[2] = events[2].replace(good, bad)
    answer = call(service.url, service.token("Publisher"), update(*events))
    assert words in answer.message
    assert answer.detail.find(f"{ns.G}BadEvent").get("index") == "2"
    assert answer.detail.find("{*}ResourcePropertyChangeFailure").get("Restored") == "true"
    assert list(service.client().records(Selection(user="batch"))) == []


def test_text_stays_text(service):
    name = "<script>&amp; ']]>\"\r\n\t; DROP TABLE history; -- 100% ação 🧪 "
    service.client("Publisher").publish([ended("text", job_name=name, command="bell\x07")])
    [record] = service.client().records(Selection(name=name))
    assert record == COMPLETE._replace(job_id="text", job_name=name, command="bell\ufffd")


def test_the_service_describes_itself_to_any_caller_with_a_grant(service):
    answer = call(service.url, service.token("Publisher"), "<rp:GetResourcePropertyDocument/>")
    assert answer.xpath("string(//muws1:ResourceId)").startswith("urn:uuid:")
    assert answer.xpath("string(//muws2:Caption)") == "University A"
    assert answer.xpath("string(//muws2:OperationalStatus)") == "Available"
    assert len(answer.xpath("//muws1:ManageabilityCapability")) == 5
    assert names(answer.xpath("//wstop:TopicSet/*[@wstop:topic='true']")) >= set(Topic)
    assert answer.xpath("//g:JobHistory | //g:JobsFailed") == []


def test_job_counts_are_metrics(service):
    operator = service.client("Operator")
    counts = {
        name: int(next(operator.get_property(f"Jobs{name}")).text) for name in ("Running", "Completed", "Aborted")
    }
    completed = len(list(operator.records(Selection(status="completed"))))
    assert counts == {"Running": 1, "Completed": completed, "Aborted": 0}


def test_disclosure_tells_a_caller_its_own_view(service):
    disclosure = service.client("Enterprise").disclosure()
    [permission] = disclosure.permissions
    assert (disclosure.site, disclosure.caller) == ("University A", "enterprise")
    assert (permission.action, permission.property, set(permission.fields)) == (Action.READ, "JobHistory", NINE)
    assert not permission.row_rules


def test_metrics_need_a_grant_and_health_does_not(service):
    def get(path, role):
        headers = {"Authorization": f"Bearer {service.token(role)}"} if role else {}
        return urllib3.request("GET", service.url.replace("/guacs", path), headers=headers)

    assert (get("/healthz", None).status, get("/metrics", None).status) == (200, 403)
    assert get("/metrics", "University").status == 403
    page = get("/metrics", "Operator").data.decode()
    for line in ('guacs_records_total{result="added"}', "guacs_notification_backlog 0", "guacs_request_seconds_bucket"):
        assert line in page
