"""Jobs that are not one allocation from start to end, and the fields that only some logs have."""

import json
from decimal import Decimal
from itertools import permutations

import pytest

from tests.publishers.formats.lines import END, START, condor_ad, gridengine, lsf, pbs, yarn
from tests.publishers.formats.reading import has, only, records, utc

UR = """<UsageRecord><LocalJobId>1</LocalJobId><StartTime>2026-03-10T12:00:00Z</StartTime>
<EndTime>2026-03-10T13:00:00Z</EndTime>{}</UsageRecord>"""


def core_seconds(*args):
    return sum((run.wall_time or 0) * (run.processors or 0) for run in records(*args))


@pytest.mark.parametrize(
    ("asked", "cores", "nodes"),
    [
        ({"mppwidth": 192, "mppnppn": 24}, 192, 8),
        ({"mppwidth": 192, "mppnodect": 6}, 192, 6),
        ({"mppwidth": 16, "mppdepth": 6, "mppnppn": 4}, 96, 4),
        ({"mppwidth": 192}, 192, None),
        ({"size": 64}, 64, None),
    ],
)
def test_a_cray_job_has_its_compute_nodes_and_not_its_login_node(asked, cores, nodes):
    line = pbs(**{f"Resource_List__{name}": value for name, value in asked.items()})
    has(only("pbs", line), processors=cores, num_nodes=nodes)


def test_a_pbs_job_that_releases_nodes_twice_has_three_parts():
    def phase(kind, minute, cores, used=None):
        stamp, hosts = f"03/10/2026 12:{minute}:00", f"n1/0*{cores}"
        return pbs(kind, stamp=stamp, exec_host=hosts, end=None, Exit_status=None, resources_used__walltime=used)

    log = pbs("S", exec_host="n1/0*64") + phase("u", 10, 64, "00:10:00") + phase("c", 10, 32)
    log += phase("u", 30, 32, "00:20:00") + phase("c", 30, 8) + phase("e", 59, 8, "00:30:00") + pbs(exec_host="n1/0*64")
    assert [(run.wall_time, run.processors) for run in records("pbs", log)] == [(600, 64), (1200, 32), (1800, 8)]
    assert core_seconds("pbs", log, log) == 600 * 64 + 1200 * 32 + 1800 * 8


def test_a_resized_lsf_job_has_a_record_for_each_size():
    resize = f'"JOB_RESIZE" "10.1" {START + 600} 41 0 {START} 1001 "alice" 1 {START} 2 "8*n1" "8*n2" 1 "8*n2"\n'
    parts = records("lsf", resize + lsf(hosts='1 "8*n1"'))
    assert [(run.wall_time, run.processors) for run in parts] == [(600, 16), (3000, 8)]


@pytest.mark.parametrize("universe", [7, 12])
def test_a_job_on_the_access_point_holds_no_core(universe):
    has(only("htcondor", condor_ad(JobUniverse=universe, RequestCpus=1)), wall_time=3600, processors=0)


def test_a_routed_job_counts_once_in_either_order():
    ads = [
        condor_ad(RequestCpus=1, RoutedToJobId='"42.0"'),
        condor_ad(ClusterId=42, CpusProvisioned=8, LastRemoteHost='"slot1@n1"', RoutedFromJobId='"41.0"'),
    ]
    for order in permutations(ads):
        assert core_seconds("htcondor", "".join(order)) == 8 * 3600
    assert core_seconds("htcondor", ads[1]) == 8 * 3600


def test_htcondor_ads_may_be_json_lines():
    ad = {"ClusterId": 41, "JobStatus": 4, "JobStartDate": START, "CompletionDate": END, "RequestCpus": 2}
    assert core_seconds("htcondor", "".join(json.dumps(ad | {"ProcId": each}) + "\n" for each in (0, 1))) == 4 * 3600


NEWER_FIELDS = [
    (
        "pbs",
        pbs(etime=START - 60, Resource_List__qos="high", Resource_List__select="2:ngpus=2:gpu_type=a100"),
        {"eligible_time": utc("2026-03-10T11:59"), "qos": "high", "gpus": 4, "gpu_model": "a100"},
    ),
    ("pbs", pbs(resources_used__energy="0.5"), {"energy": 1_800_000, "gpus": 0}),
    ("pbs", pbs(resources_used__energy_used="900"), {"energy": 900}),
    ("gridengine", gridengine(category="-l gpu=1,gpu_type=a100"), {"gpus": 1, "gpu_model": "a100"}),
    ("gridengine", gridengine(category="-l h_rt=60 -soft -l gpu=1"), {"gpus": 0}),
    (
        "lsf",
        lsf()
        .replace(" 0 0 1773144000 ", f" {START - 60} 0 1773144000 ")
        .replace('2048 "" "" "" ""', '2048 "" "" "" "gold"'),
        {"eligible_time": utc("2026-03-10T11:59"), "qos": "gold", "gpus": 0},
    ),
    (
        "htcondor",
        condor_ad(x509UserProxyVOName='"cms"', x509UserProxyFirstFQAN='"/cms/Role=pilot"'),
        {"vo": "cms", "fqan": "/cms/Role=pilot", "gpus": 0},
    ),
    (
        "htcondor",
        condor_ad(
            LastRemoteHost='"slot1@n1"', RequestGpus=1, MachineAttrSlotWeight0=2.5, MachineAttrGPUs_DeviceName0='"A100"'
        ),
        {"gpus": 1, "gpu_model": "A100", "billing": Decimal("2.5")},
    ),
    ("yarn", yarn(finishTime=END * 1000, vcoreSeconds=9000), {"billing": Decimal("2.5"), "gpus": None}),
    ("yarn", yarn(resourceSeconds=r"1 MB-seconds\, 14400 vcore-seconds"), {"gpus": 0}),
    (
        "ur",
        UR.format("<MachineName>ce1</MachineName><VOName>/cms/Role=pilot</VOName><ServiceLevel>high</ServiceLevel>"),
        {"cluster": "ce1", "vo": "cms", "fqan": "/cms/Role=pilot", "qos": "high", "gpus": None},
    ),
    (
        "ur",
        UR.format('<Group>atlas</Group><GroupAttribute type="FQAN">/atlas/uk</GroupAttribute>'),
        {"vo": "atlas", "fqan": "/atlas/uk"},
    ),
]


@pytest.mark.parametrize(("name", "log", "fields"), NEWER_FIELDS, ids=[name for name, *_ in NEWER_FIELDS])
def test_a_field_is_filled_where_the_log_has_it(name, log, fields):
    has(only(name, log), **fields)


@pytest.mark.parametrize(("wait", "submitted"), [(-1, None), (0, utc("2026-03-10T12:00"))])
def test_an_swf_job_has_a_wait_only_if_the_trace_gives_one(wait, submitted):
    trace = f"; UnixStartTime: {START}\n1 0 {wait} 3600 4 -1 -1 4 -1 -1 1 3 2 7 1 1 -1 -1\n"
    has(only("swf", trace), submit_time=submitted, start_time=utc("2026-03-10T12:00"))
