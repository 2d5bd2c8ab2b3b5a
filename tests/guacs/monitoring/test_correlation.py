import math
from datetime import UTC, datetime, timedelta

import pytest
import zeep

from guacs.protocol.correlation import Filters
from guacs.protocol.errors import AccessDenied, InvalidEvent, ServiceFault
from guacs.protocol.executions import AllocationParameters
from guacs.protocol.monitoring import MAX_SAMPLES, Monitoring
from guacs.protocol.samples import Sample, SampleReceipt
from guacs.protocol.selection import Selection
from guacs.protocol.values import format_time
from guacs.protocol.wire.samples import read_sample_receipt
from guacs.site import Site as Folder
from guacs.store.monitoring.samples import store_samples
from tests.support.cluster import at, correlated, execution, job, means, steady
from tests.support.site import Site, guacs, wait_for

ROLES = {
    "Blind": ["--fields", "JobId JobName UserName StartTime EndTime CpuTime Status"],
    "Masked": ["--fields", "*", "--pseudonyms", "ExecHost JobName"],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Alice's job 1 and Bob's job 2 share secret-a. Bob's job 3 is still running."""
    site = Site(tmp_path_factory.mktemp("correlation") / "site")
    for role, options in ROLES.items():
        guacs("policy", "add-role", role, "--site", site.folder, "--read", "JobHistory NodeSamples Execution", *options)
    with site:
        publisher = site.client("Publisher")
        publisher.publish(
            [
                job("1", 100, 400, "secret-a secret-b", job_name="mine", processors=2),
                job("2", 200, 700, "secret-a", "bob", command="/opt/solver -n 9", exit_code=3, status="failed"),
                job("3", 800, None, "secret-b", "bob"),
            ]
        )
        samples = steady("secret-a", "job_cpu", 1, 100, 400, job_id="1")
        samples += steady("secret-a", "job_cpu", 7, 200, 700, job_id="2")
        for host in ("secret-a", "secret-b"):
            samples += steady(host, "cpu", 50, 0, 1000) + steady(host, "memory", 20, 0, 1000)
        Monitoring(publisher).add_samples(samples)
        Monitoring(publisher).add_executions(
            [
                execution("1", "0", 105, 200, application="solver", arguments="-H secret-b", exit_code=0),
                execution("1", "1", 200, 390, application="plot", exit_code=3, exec_host="secret-b", cpu_time=9),
                AllocationParameters(job_id="1", source="slurm", time=at(100), parameters={"rack": "<secret-&>"}),
            ]
        )
        yield site


@pytest.fixture(scope="module")
def alice(cluster):
    return cluster.client(token=cluster.add_caller("alice", "--role", "Researcher", "--user", "alice"))


def test_bad_duplicate_late_and_nan_samples_lose_no_good_ones(shared_site):
    client = shared_site.client()
    monitoring, good = Monitoring(client), steady("mixed", "cpu", 10, 600, 630)
    bad = [Sample("mixed", at(640), "cpu", value) for value in (math.nan, math.inf, 1e200, "many")]
    bad += [Sample("mixed", at(640), "no good", 1), Sample("", at(640), "cpu", 1), Sample("mixed", at(640), "x", 1, 0)]
    bad += [Sample("mixed", at(days * 86_400), "cpu", 1) for days in (-500, 5)]
    receipt = monitoring.add_samples([good[0], *bad, *good])
    assert (receipt.added, receipt.duplicates, receipt.rejected) == (3, 1, 9)
    for cause in ('cpu "nan" is not a number', "not a metric's name", "older than the 400 days", "set its clock"):
        assert any(cause in problem for problem in receipt.problems)
    late = monitoring.add_samples([Sample("mixed", at(10), "cpu", 20), good[1]._replace(value=99)])
    assert (late.added, late.duplicates) == (1, 1)
    readings = "".join(
        f'<g:Reading host="mixed" time="{time}"><g:Sample metric="cpu">30</g:Sample></g:Reading>'
        for time in ("noon", format_time(at(700)))
    )
    typed = read_sample_receipt(client.connection.call(f"<g:AddSamples>{readings}</g:AddSamples>"))
    assert (typed.added, typed.rejected) == (1, 1)
    [series] = monitoring.host_series("mixed", at(0), at(900))
    assert [point.mean for point in series.points] == [20, 10, 10, 10, 30]


def test_requests_past_a_limit_or_with_a_bad_entry_are_refused(shared_site):
    monitoring = Monitoring(shared_site.client())
    with pytest.raises(ServiceFault, match="limit is 100,000"):
        monitoring.add_samples([Sample("many", at(0), "cpu", 1)] * (MAX_SAMPLES + 1))
    with pytest.raises(ServiceFault, match="Last is 5,000, and the limit is 1,000"):
        monitoring.correlate(Filters(last=5000))
    with pytest.raises(InvalidEvent, match=r"index 1.*EndTime before"):
        monitoring.add_executions([execution("1", "0", 1), execution("1", "1", 9, 2)])


def test_the_service_thins_and_expires_by_its_settings(tmp_path):
    site = Site(tmp_path / "site")
    site.configure("[samples]\nraw_days = 0\nkeep_days = 3")
    with Folder(site.folder) as folder, folder.database.write() as connection:
        store_samples(
            connection, steady("n1", "cpu", 1, -400_000, -399_900) + steady("n1", "cpu", 1, 0, 290), SampleReceipt()
        )

    def kept():
        [series] = monitoring.host_series("n1", at(-400_000), at(600), points=10_000)
        return [point.samples for point in series.points]

    with site:
        monitoring = Monitoring(site.client())
        wait_for(lambda: kept() == [29])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (Filters(), {"3": [], "2": [], "1": ["0", "1"]}),
        (Filters(last=2), {"3": [], "2": []}),
        (Filters(last=1, running=False), {"2": []}),
        (Filters(selection=Selection(user="alice")), {"1": ["0", "1"]}),
        (Filters(selection=Selection(since=at(500), until=at(900))), {"2": []}),
        (Filters(selection=Selection(host="secret-b")), {"3": [], "1": ["0", "1"]}),
        (Filters(application="solver"), {"2": [], "1": ["0"]}),
        (Filters(application="solv"), {}),
        (Filters(application="mine"), {"1": []}),
        (Filters(exit_code=3), {"2": [], "1": ["1"]}),
        (Filters(application="solver", exit_code=0, last=1), {"1": ["0"]}),
    ],
)
def test_filters_choose_allocations_and_executions(cluster, filters, expected):
    found = Monitoring(cluster.client()).correlate(filters)
    chosen = [(each.record.job_id, [step.execution_id for step in each.executions]) for each in found]
    assert chosen == list(expected.items())


def test_an_allocation_has_its_nodes_samples_of_the_metrics_asked_for(cluster):
    allocation = correlated(cluster.client(), "1", metrics=("job_cpu", "memory"))
    series = {node.name: [(each.metric, each.whole_node) for each in node.series] for node in allocation.nodes}
    assert series == {"secret-a": [("job_cpu", False), ("memory", True)], "secret-b": [("memory", True)]}
    assert allocation.parameters == {"rack": "<secret-&>"}
    running = correlated(cluster.client(), "3")
    assert running.running and sum(point.samples for point in running.nodes[0].series[0].points) == 20


def test_executions_never_count_in_usage(cluster):
    records = list(cluster.client().records())
    assert [(each.job_id, each.cpu_time) for each in records] == [("1", None), ("2", None)]


def test_a_researcher_sees_only_its_own_jobs_and_only_while_they_ran(alice):
    [allocation] = Monitoring(alice).correlate(Filters())
    assert set(means(allocation.nodes[0], "job_cpu")) == {1}
    points = [point for node in allocation.nodes for series in node.series for point in series.points]
    assert (min(each.first for each in points), max(each.last for each in points)) == (
        at(110).timestamp(),
        at(400).timestamp(),
    )


def test_a_researcher_adds_executions_only_to_its_own_jobs(shared_site):
    site = shared_site
    carol = Monitoring(site.client(token=site.add_caller("carol", "--role", "Researcher", "--user", "carol")))
    site.client().publish([job("own", 0, None, user="carol"), job("other", 0, None, user="bob")])
    Monitoring(site.client()).add_executions([execution("own", "0", 5, application="a step")])
    assert (
        carol.add_executions([execution("own", "mine", 9), execution("later", "x", 5), execution("soon", "y", 5)]) == 2
    )
    with pytest.raises(AccessDenied, match="not yours"):
        carol.add_executions([execution("other", "x", 5)])
    with pytest.raises(AccessDenied):
        carol.add_samples(steady("n1", "cpu", 1, 0, 10))
    with pytest.raises(AccessDenied):
        carol.remove("own", source="slurm")
    assert [carol.remove("own", source="slurm", execution_id=name) for name in ("0", "mine")] == [0, 1]
    site.client().publish([job("later", 0, 50, user="bob"), job("soon", 0, 50, user="carol")])
    shown = {name: len(correlated(site.client(), name).executions) for name in ("own", "later", "soon")}
    assert shown == {"own": 1, "later": 0, "soon": 1}


def test_another_publisher_cannot_write_into_a_source(cluster):
    other = Monitoring(cluster.client(token=cluster.add_caller("other", "--role", "Publisher")))
    with pytest.raises(AccessDenied, match="--source"):
        other.add_executions([execution("1", "9", 150)])
    with pytest.raises(AccessDenied, match="--source"):
        other.remove("3", source="slurm")


def test_a_hidden_host_and_hidden_fields_stay_hidden(cluster):
    allocation = correlated(cluster.client("Blind"), "1")
    assert "secret" not in repr(allocation)
    assert [(node.name, [each.metric for each in node.series]) for node in allocation.nodes] == [
        ("node 1", ["job_cpu", "cpu"]),
        ("node 2", ["cpu"]),
    ]
    assert [(each.application, each.exit_code) for each in allocation.executions] == [("solver", None), ("plot", None)]
    for filters in (Filters(selection=Selection(host="secret-a")), Filters(exit_code=3)):
        with pytest.raises(AccessDenied, match="withheld"):
            Monitoring(cluster.client("Blind")).correlate(filters)


def test_pseudonyms_hold_in_correlation(cluster):
    client = cluster.client("Masked")
    allocation = correlated(client, "1")
    plot = allocation.executions[1]
    assert [node.name for node in allocation.nodes] == ["node 1", "node 2"]
    assert plot.application.startswith("anon-") and "secret" not in str(plot.exec_host)
    assert Monitoring(client).correlate(Filters(application="plot")) == []
    assert correlated(client, "1", application=plot.application).executions == [plot]


def test_a_partner_with_no_grant_of_samples_gets_the_record_alone(cluster):
    allocation = correlated(cluster.client("University"), "1")
    assert (allocation.nodes, allocation.executions, allocation.parameters) == ([], [], {})
    assert "policy" in allocation.warnings[0]
    with pytest.raises(AccessDenied):
        Monitoring(cluster.client("Publisher")).correlate(Filters())


def test_whole_hosts_are_only_for_a_view_of_every_row_with_hosts_in_clear(cluster, alice):
    for client in (alice, *map(cluster.client, ("Blind", "Masked", "University"))):
        with pytest.raises(AccessDenied):
            Monitoring(client).hosts(at(0), at(1000))
        with pytest.raises(AccessDenied):
            Monitoring(client).host_series("secret-a", at(0), at(1000))
    operator = Monitoring(cluster.client("Operator"))
    assert [each.host for each in operator.hosts(at(0), at(1000))] == ["secret-a", "secret-b"]
    assert [each.metric for each in operator.host_series("secret-a", at(0), at(1000))] == ["cpu", "memory"]


def test_clock_skew_is_measured_and_kept(shared_site):
    client = shared_site.client()
    client.publish([job("skewed", 0, 100, "fast-clock")])
    ahead = datetime.now(UTC) + timedelta(minutes=10)
    receipt = Monitoring(client).add_samples(steady("fast-clock", "cpu", 1, 0, 100), now=ahead)
    assert 540 < receipt.skew <= 600
    assert correlated(client, "skewed").nodes[0].skew == receipt.skew
    assert "Clock skew shifts" in guacs("analyze", "--job", "skewed", env=shared_site.environment()).stdout


def test_a_client_made_from_the_wsdl_reads_and_writes(cluster):
    transport = zeep.Transport()
    transport.session.headers["Authorization"] = f"Bearer {cluster.token()}"
    transport.session.trust_env = False
    service = zeep.Client(f"{cluster.url}?wsdl", transport=transport).service
    reading = {"host": "soap", "time": at(5000), "Sample": [{"_value_1": 4.5, "metric": "cpu"}]}
    assert service.AddSamples(Reading=[reading]).added == 1
    assert service.GetHostSamples(Host="soap", Span={"start": at(0), "end": at(6000)})[0].Mean == [4.5]
    [allocation] = service.Correlate(Application="plot", Points=1)
    assert (allocation.Job.JobId, allocation.Execution[0].ExitCode, allocation.Node[1].name) == ("1", 3, "secret-b")
