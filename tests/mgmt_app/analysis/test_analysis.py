import csv
import json
import random
import statistics

import pytest

from guacs.protocol.correlation import Allocation
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.samples import Sample
from mgmt_app.analysis.charts import line_of
from mgmt_app.analysis.findings import explain
from tests.support.cluster import at, correlated, execution, job, steady
from tests.support.site import Site, guacs

GIB = 1 << 30
_chance = random.Random(3)
RAW = [
    Sample(host, at(second), "cpu", round(_chance.uniform(low, low + 10), 1), 3)
    for host, low in (("fast", 85), ("slow", 15))
    for second in range(3, 3000, 3)
]
STEPS = {"0": (110, 1000, "fast slow"), "1": (1000, 1900, "slow")}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("analysis") / "site") as site:
        client = site.client()
        model = {"job_name": "model", "processors": 8, "requested_memory": 4 * GIB}
        slow = {"status": "failed", "end_reason": "timeout", "requested_time": 900, "submit_time": at(-7000)}
        client.publish(
            [
                job("before-1", -9000, -8700, "old", **model),
                job("before-2", -8000, -7700, "old", **model),
                job("slow", 200, 1100, "bare", cpu_time=880, resident_memory=int(3.9 * GIB), **model, **slow),
                job("uneven", 100, 2000, "fast slow", "bob"),
                job("idle", 0, 3600, "shared", processors=4),
                job("busy", 0, 3600, "shared", processors=4),
                job("gap", 0, 3600, "flaky silent", processors=4),
            ]
        )
        samples = steady("shared", "cpu", 51, 0, 3600) + steady("shared", "cores", 8, 0, 3600)
        samples += steady("shared", "job_cpu", 0.04, 0, 3600, job_id="idle")
        samples += steady("shared", "job_cpu", 4, 0, 3600, job_id="busy")
        samples += steady("flaky", "cpu", 0, 0, 360) + steady("flaky", "cpu", 0, 3240, 3600)
        Monitoring(client).add_samples(RAW + samples)
        Monitoring(client).add_executions(
            execution("uneven", name, start, end, exec_host=hosts, application="povray", arguments=f"--slices {start}")
            for name, (start, end, hosts) in STEPS.items()
        )
        yield site


def analyze(site, *arguments, **options):
    return guacs("analyze", *arguments, env=site.environment("Operator"), **options)


def rows(site, *arguments):
    return [json.loads(line) for line in analyze(site, *arguments, "--to", "json").stdout.splitlines()]


def raw(start, end, hosts):
    return [each.value for each in RAW if at(start) < each.time <= at(end) and each.host in hosts.split()]


def direct(values):
    found = [len(values), statistics.fmean(values), statistics.pstdev(values), min(values), max(values), sum(values)]
    return pytest.approx(found, rel=1e-9)


def five(row):
    return [row[name] for name in ("Values", "Mean", "StdDev", "Min", "Max", "Sum")]


def test_statistics_at_each_level_match_a_direct_computation_on_the_raw_samples(cluster):
    of_cpu = [row for row in rows(cluster, "--job", "uneven") if row.get("Figure") == "cpu"]
    assert {(row["Level"], row.get("Execution") or row.get("Node")): five(row) for row in of_cpu} == {
        ("allocation", None): direct(raw(100, 2000, "fast slow")),
        **{("execution", name): direct(raw(*step)) for name, step in STEPS.items()},
        **{("node", name): direct(raw(100, 2000, name)) for name in ("fast", "slow")},
    }
    assert {row["Scope"] for row in of_cpu} == {"whole node"}


def test_statistics_over_a_selection_count_each_item_once(cluster):
    found = rows(cluster, "--user", "bob", "--level", "execution")
    over = {row["Figure"]: five(row) for row in found if row["Level"] == "executions"}
    assert over["Seconds"] == direct([890, 900])
    assert over["cpu"] == direct([statistics.fmean(raw(*step)) for step in STEPS.values()])
    [seconds] = [
        row for row in rows(cluster, "--last", "3") if (row["Level"], row["Figure"]) == ("allocations", "Seconds")
    ]
    assert five(seconds) == direct([3600] * 3)


def test_a_job_with_no_samples_is_explained_by_its_record(cluster):
    text = analyze(cluster, "--job", "slow").stdout
    for said in (
        "waited 2 h in the queue, longer than it ran",
        "reached its time limit",
        "used 12% of its 8 cores",
        "one core's worth",
        "3.9 GiB, 97% of the 4 GiB requested",
        "2 earlier runs took 5 min (median); this one took 3.0 times as long",
        "no samples",
    ):
        assert said in text


def test_an_idle_job_on_a_busy_node_is_listed_and_a_gap_is_not(cluster):
    [idle] = rows(cluster, "--idle")
    assert (idle["JobId"], idle["Efficiency"], idle["IdleCoreHours"], idle["Basis"]) == (
        "idle",
        0.01,
        3.96,
        "job samples",
    )
    text = analyze(cluster, "--job", "gap").stdout
    assert "Samples cover 10% of the period" in text and "flaky (20%), silent (0%)" in text
    assert "CPU efficiency" not in text


def test_a_chart_breaks_at_a_gap(cluster):
    line = line_of(correlated(cluster.client(), "gap").nodes[0].series[0])
    [gap] = [time for time, mean in zip(line.times, line.means, strict=True) if mean is None]
    assert at(360) < gap < at(3240)


def test_unbalanced_nodes_are_named(cluster):
    [uneven] = rows(cluster, "--unbalanced")
    assert (uneven["JobId"], uneven["Busiest"], uneven["Quietest"]) == ("uneven", "fast", "slow")
    assert uneven["Lost"] == pytest.approx(1 - 55 / 90, abs=0.01)
    assert "unbalanced" in analyze(cluster, "--job", "uneven", "--level", "node").stdout


def test_runs_of_one_application_stand_side_by_side(cluster):
    table = csv.DictReader(analyze(cluster, "--application", "povray", "--compare", "--to", "csv").stdout.splitlines())
    assert [(row["Seconds"], row["Nodes"], float(row["cpu (node)"])) for row in table] == [
        ("890", "2", pytest.approx(statistics.fmean(raw(*STEPS["0"])))),
        ("900", "1", pytest.approx(statistics.fmean(raw(*STEPS["1"])))),
    ]
    assert [row["Seconds"] for row in rows(cluster, "--application", "model", "--compare")] == [300, 300, 900]


def test_the_default_is_a_table_of_allocations_and_their_statistics(cluster):
    assert "Over these 7 allocations" in analyze(cluster).stdout
    assert analyze(cluster, "--user", "nobody").stdout == ""
    assert 'no job "404"' in analyze(cluster, "--job", "404", status=1).stderr
    assert "--application" in analyze(cluster, "--compare", status=2).stderr


def test_a_list_for_a_period_looks_at_every_job_in_it(shared_site):
    ends = [1000 + number // 3 for number in range(300)] + [2000] * 250
    used = {"source": "period", "processors": 1}
    jobs = [job(str(n), 0, end, "p1", cpu_time=0 if n % 50 == 0 else end, **used) for n, end in enumerate(ends)]
    shared_site.client().publish(jobs)
    result = analyze(shared_site, "--idle", "--source", "period", "--since", at(0).isoformat(), "--to", "json")
    assert sorted(int(json.loads(line)["JobId"]) for line in result.stdout.splitlines()) == list(range(0, 550, 50))
    assert "looked at: 550." in result.stderr


def test_a_list_looks_at_every_running_job_however_many_there_are(site):
    site.client().publish(
        [job("old", 0, 3600, cpu_time=0, processors=1), *(job(f"r{n}", n, None) for n in range(1050))]
    )
    whole = analyze(site, "--idle", "--since", at(0).isoformat(), "--to", "json")
    assert "looked at: 1051." in whole.stderr and json.loads(whole.stdout)["JobId"] == "old"
    assert [row["JobId"] for row in rows(site, "--idle")] == ["old"]


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"status": "completed"}, "Asking for less may shorten the wait."),
        ({"status": "failed", "end_reason": "memory"}, "Ask for more."),
        ({"status": "failed", "end_reason": "memory", "resident_memory": None}, "Ask for more."),
        ({"status": "failed", "exit_code": 1}, "requested."),
    ],
)
def test_only_a_job_that_ran_its_course_is_told_to_ask_for_less_memory(fields, advice):
    record = job("1", 0, 60, **{"resident_memory": GIB, "requested_memory": 16 * GIB, **fields}).record
    [memory] = [each.text for each in explain(Allocation(record)) if each.topic == "Memory"]
    assert memory.endswith(advice)
