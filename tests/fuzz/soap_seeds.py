"""A request for each operation. The target puts live keys in place of PULL_POINT and SUBSCRIPTION."""

from datetime import UTC, datetime, timedelta

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.correlation import Filters
from guacs.protocol.executions import AllocationParameters, Execution
from guacs.protocol.samples import Sample
from guacs.protocol.selection import Selection
from guacs.protocol.values import format_time
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.capacity import capacity_xml
from guacs.protocol.wire.correlation import filters_xml
from guacs.protocol.wire.executions import entry_xml
from guacs.protocol.wire.markup import leaf, tag
from guacs.protocol.wire.records import event_xml
from guacs.protocol.wire.samples import readings_xml
from guacs.protocol.wire.selection import selection_xml
from guacs.protocol.wire.series import span_xml
from guacs.protocol.wire.soap import DRAFT, SOAP_1_2
from tests.support.needs import SHARED
from tests.support.records import at, ended, event
from tests.support.soap import envelope, subscribe_request, topic_filter

ADDRESS = "http://guacs.invalid/guacs"
PULL_POINT, SUBSCRIPTION = "PULL_POINT", "SUBSCRIPTION"

_NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
_SPAN = span_xml(_NOW - timedelta(hours=2), _NOW + timedelta(hours=1))
_SELECTION = Selection(user="alice", host="node1", since=at(0), until=at(600), timezone="Asia/Tokyo", where="g:Gpus>0")
_HEADERS = (
    "<wsa:MessageID>urn:example:1</wsa:MessageID><g:NoNotify/>"
    f'<wsa:ReplyTo s:mustUnderstand="1"><wsa:Address>{ns.WSA}/anonymous</wsa:Address></wsa:ReplyTo>'
)


def update(*values):
    return tag("rp:SetResourceProperties", tag("rp:Update", "".join(values)))


def subscription(filters="", rest=""):
    return subscribe_request(f"{ADDRESS}/pullpoints/{PULL_POINT}", filters, rest)


def about(key, body):
    return envelope(body, leaf("g:ResourceKey", key))


def seeds():
    in_both = [
        update(event_xml(ended()), event_xml(ended(2, status="failed")), capacity_xml(NodeCapacity("node1", 4, 1024))),
        update(event_xml(event("JobStarted", 3, start_time=_NOW - timedelta(hours=1), exec_host="node1"))),
        update(event_xml(event("JobCurrentStatus", 3, cpu_time=5.0))),
        *(leaf("rp:GetResourceProperty", f"g:{name}") for name in ("JobHistory", "Disclosure", "NodeCapacity")),
        tag("rp:GetMultipleResourceProperties", leaf("rp:ResourceProperty", "wsnt:TopicExpression")),
        tag("rp:QueryResourceProperties", leaf("rp:QueryExpression", "count(g:JobHistory)", Dialect=ns.XPATH_DIALECT)),
        subscription(
            topic_filter("g:JobFailed|g:JobCompleted", "Full")
            + leaf("wsnt:MessageContent", "g:UserName='alice'", Dialect=ns.XPATH_DIALECT),
            leaf("wsnt:InitialTerminationTime", "PT1H"),
        ),
        tag("wsnt:GetCurrentMessage", leaf("wsnt:Topic", "g:JobFailed", Dialect=f"{ns.TOPIC_DIALECTS}Simple")),
    ]
    on_a_subscription = [
        tag("wsnt:Renew", leaf("wsnt:TerminationTime", format_time(_NOW + timedelta(days=1)))),
        tag("rl:SetTerminationTime", leaf("rl:RequestedLifetimeDuration", "P1D")),
        leaf("rp:GetResourceProperty", "rl:TerminationTime"),
        *map(tag, ("wsnt:PauseSubscription", "wsnt:ResumeSubscription", "wsnt:Unsubscribe", "rl:Destroy")),
    ]
    pull = leaf("wsnt:MaximumNumber", 5) + tag("g:Received", subscription=SUBSCRIPTION, sequence=0)
    return [
        *map(envelope, [*in_both, *_our_own()]),
        *(envelope(body, _HEADERS, SOAP_1_2, DRAFT) for body in in_both),
        *(about(SUBSCRIPTION, body) for body in on_a_subscription),
        *(about(PULL_POINT, body) for body in (tag("wsnt:GetMessages", pull), tag("wsnt:DestroyPullPoint"))),
        *(file.read_bytes() for file in sorted(SHARED.glob("standards/messages/**/*.xml"))),
    ]


def _our_own():
    samples = [Sample("node1", _NOW, "cpu", 12.5), Sample("node1", _NOW, "own", 2, 30, "3", "cluster")]
    job = {"job_id": "3", "source": "cluster", "parameters": {"steps": "10"}}
    run = Execution(execution_id="1", application="work", start_time=_NOW, end_time=_NOW, exit_code=0, **job)
    selection = selection_xml(_SELECTION)
    return [
        tag("g:FindJobs", selection + leaf("g:NewestFirst", True) + leaf("g:Offset", 0) + leaf("g:Limit", 5)),
        tag("g:SummarizeUsage", selection + leaf("g:GroupBy", "hour") + leaf("g:GroupBy", "UserName")),
        tag("g:SummarizeUsage", leaf("g:GroupBy", "month")),
        tag("g:GetChanges", leaf("g:Cursor", "") + leaf("g:Limit", 5)),
        tag("g:GetBalances", leaf("g:Project", "physics")),
        tag("g:GetStatement", leaf("g:Month", "2026-03") + leaf("g:Project", "physics")),
        tag("g:GetBenchmarks"),
        tag("g:AddSamples", "".join(readings_xml(samples)), now=format_time(_NOW)),
        tag("g:AddExecutions", entry_xml(run) + entry_xml(AllocationParameters(time=_NOW, **job))),
        filters_xml(Filters(last=3)),
        filters_xml(Filters(selection=_SELECTION, application="work", exit_code=0, metrics=("own",))),
        tag("g:GetHostSamples", leaf("g:Host", "node1") + _SPAN + leaf("g:Points", 10)),
        tag("g:GetReportingHosts", _SPAN),
        tag("g:RemoveEntry", leaf("g:JobId", 3) + leaf("g:Source", "cluster") + leaf("g:ExecutionId", 1)),
        tag("mex:GetMetadata", xmlns__mex=ns.MEX),
        *map(tag, ("g:GetRunningJobs", "wsnt:CreatePullPoint", "rp:GetResourcePropertyDocument")),
    ]
