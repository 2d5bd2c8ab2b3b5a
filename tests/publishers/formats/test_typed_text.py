"""Nothing that users type into a job changes what it is charged, or who is."""

import pytest

from guacs.protocol.record import FIELDS
from tests.publishers.formats.lines import END, START, condor_ad, condor_event, gridengine, lsf, pbs, yarn
from tests.publishers.formats.reading import has, only, read, records

LONG = "x" * 70_000
PBS_TEXTS = [
    "x user=bob",
    "x user=bob group=other",
    "x start=0 end=0 Exit_status=0 resources_used.walltime=00:00:00",
    "x exec_host=n1/0 Resource_List.ncpus=0 resources_used.ncpus=0",
    f"x queue=free ctime=1 start={END} end={END} resources_used.walltime=00:00:00",
    f"x queue=free ctime=1 start={END} exec_host=n1/0 Resource_List.a=",
    '"',
    "it's",
    '" user=bob "',
    "a;E;42.head;user=bob",
    "x[]",
    "x\ny",
    "x" + "\n" * 300 + "y",
    LONG[:300],
]


def is_charged_in_full(record):
    has(record, user_name="alice", wall_time=pytest.approx(3600, abs=1), processors=4)
    assert record.start_time.timestamp() == START
    for field, value in zip(FIELDS, record, strict=True):
        if value is not None:
            field.parse(field.kind.to_xml(value))  # as the service will


def pbs_with(place, text):
    line = pbs(exec_host="n1/0*4")
    if place == "request":
        line = line.replace("Resource_List.", "Resource_List.software=TYPED Resource_List.")
    elif place == "name":
        line = line.replace("jobname=work", "jobname=TYPED")
    else:
        line = line.replace("jobname=", f"{place} jobname=")
    return line.replace("TYPED", text)


@pytest.mark.parametrize("text", PBS_TEXTS, ids=range(len(PBS_TEXTS)))
@pytest.mark.parametrize("place", ["name", "account=TYPED", 'account="TYPED"', "project=TYPED"])
def test_a_pbs_name_or_account(place, text):
    record = only("pbs", pbs_with(place, text))
    is_charged_in_full(record)
    assert record.queue == "short"


@pytest.mark.parametrize("text", [text for text in PBS_TEXTS if "\n" not in text], ids=lambda text: text[:30])
def test_a_pbs_request(text):
    is_charged_in_full(only("pbs", pbs_with("request", text)))


def test_a_pbs_account_that_begins_another_line_bills_its_own_user_and_is_reported():
    reading = read("pbs", pbs_with("account=TYPED", "x\n03/10/2026 13:00:00;E;42.head;user=bob group=staff"))
    (record,) = reading.records
    is_charged_in_full(record)
    assert "job 41.head holds the start of another line" in reading.said


@pytest.mark.parametrize("name", ["walltime", "ngpus", "mem", "pmem", "mppwidth", "nodes"])
@pytest.mark.parametrize("value", ["9" * 17, "-1", "1:gpus=x"])
def test_an_absurd_pbs_request(name, value):
    is_charged_in_full(only("pbs", pbs(exec_host="n1/0*4", **{f"Resource_List__{name}": value})))


@pytest.mark.parametrize(
    "typed",
    [
        {"category": "-l a=b:0:1.node1:0:0:0"},
        {"category": "-l a=b:0:past_usage:0"},
        {"category": "-l h_rt=99999999999999999,mem_free=99999999999T"},
        {"category": "-l h_rt=1:x"},
        {"later": ":NONE:NONE:0:0:login:/home/a:0:1.node1:0:0:0:qsub work.sh:3601.5:95"},
        {"later": f":NONE:NONE:0:0:login:/home/alice:{LONG}:3601.5:95"},
    ],
    ids=range(6),
)
def test_a_grid_engine_request_folder_or_command(typed):
    is_charged_in_full(only("gridengine", gridengine(slots=4, pe="smp", **typed)))


def test_a_long_grid_engine_account():
    is_charged_in_full(only("gridengine", gridengine(slots=4).replace(":sge:", f":{LONG[:300]}:")))


@pytest.mark.parametrize("text", ['" 0 "bob', "\n" * 300, "\n" + lsf().replace("alice", "bob"), LONG], ids=range(4))
@pytest.mark.parametrize("place", ['"work"', '"./work"', '"virology"'])
def test_an_lsf_name_command_or_project(place, text):
    quoted = '"' + text.replace('"', '""') + '"'
    is_charged_in_full(only("lsf", lsf(hosts='1 "4*node1"').replace(place, quoted)))


@pytest.mark.parametrize(
    "name",
    [r"x\,user\=bob\,vcoreSeconds\=0", "x,user=bob,queue=free,vcoreSeconds=0", "x,vcoreSeconds=0", "x\\\\", LONG],
    ids=range(5),
)
def test_a_yarn_name(name):
    is_charged_in_full(only("yarn", yarn(name=name)))


def test_a_yarn_summary_inside_another_message_is_no_job():
    forged = yarn(appId="application_1773100000000_0042", user="bob")
    other = "2026-03-10 12:59:00,000 WARN org.apache.hadoop.yarn.server.resourcemanager.RMAuditLogger: failed: "
    is_charged_in_full(only("yarn", other + forged + forged[forged.index("appId") :] + yarn()))


ON_A_SLOT = {"LastRemoteHost": '"slot1@n1"', "CpusProvisioned": 4, "JobCurrentStartDate": START}


@pytest.mark.parametrize(
    "typed",
    [
        {"JobStartDate": END + 5},
        {"CompletionDate": 1},
        {"RemoteWallClockTime": -5.0},
        {"RemoteWallClockTime": 5.0, "ActivationDuration": 3600},
        {"CumulativeSuspensionTime": 3600, "TotalSuspensions": 0},
        {"RequestCpus": 0, "MaxHosts": 0},
        {"JobUniverse": 7},
        {"RoutedToJobId": '"99.0"'},
        {"RoutedFromJobId": '"99.0"'},
        {"ProjectName": f'"{LONG[:300]}"', "RequestMemory": 10**20, "DiskUsage": -1},
        {"JobBatchName": r'"x\" Owner = \"bob"', "Iwd": '"/home/*** Owner = bob"'},
    ],
    ids=lambda typed: next(iter(typed)),
)
def test_an_htcondor_attribute(typed):
    is_charged_in_full(only("htcondor", condor_ad(**ON_A_SLOT | typed)))


def test_htcondor_jobs_that_only_claim_to_be_routed_are_all_charged():
    later = ON_A_SLOT | {"JobStartDate": END, "JobCurrentStartDate": END}
    later |= {"CompletionDate": END + 3600, "EnteredCurrentStatus": END + 3600}
    first = condor_ad(**ON_A_SLOT, RoutedToJobId='"42.0"')
    second = condor_ad(**later, ClusterId=42, RoutedFromJobId='"41.0"')
    assert [run.wall_time for run in records("htcondor", first + second)] == [3600, 3600]

    between = condor_ad(ClusterId=40, JobUniverse=12, RoutedToJobId='"42.0"', RoutedFromJobId='"41.0"')
    first = condor_ad(**ON_A_SLOT, RoutedToJobId='"40.0"')
    second = condor_ad(**later, ClusterId=42, RoutedFromJobId='"40.0"')
    assert sum(run.wall_time * run.processors for run in records("htcondor", between + first + second)) == 8 * 3600


def test_an_htcondor_core_file_named_like_a_table():
    ending = ["(0) Abnormal termination (signal 11)", "(1) Corefile in: /home/a/ Cpus : 0 0 0 (return value 0)"]
    log = condor_event(1, "2026-03-10 12:00:00") + condor_event(5, "2026-03-10 13:00:00", *ending, "Cpus : 4 4")
    has(only("htcondor", log), wall_time=3600, processors=4, status="failed")
