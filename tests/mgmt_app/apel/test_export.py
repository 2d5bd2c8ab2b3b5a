"""`guacs export apel` against a running service."""

import csv
import gzip
import io
import re
import shlex
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from dirq.QueueSimple import QueueSimple

from guacs.protocol.errors import AccessDenied
from mgmt_app.apel.commands import period
from tests.support.needs import CHECKOUT, shared
from tests.support.records import COMPLETE, NOON, at, ended, event
from tests.support.site import Site, guacs

MARCH = ("--since", "2026-03", "--until", "2026-04")
ALL_KINDS = ("--kind", "summary", "--kind", "sync", "--kind", "jobs")
SUMMARY, SYNC = "APEL-normalised-summary-message: v0.4", "APEL-sync-message: v0.1"
JOBS = "APEL-individual-job-message: v0.4"
KEY = "Site Month Year GlobalUserName VO VOGroup VORole SubmitHost Infrastructure NodeCount Processors"
USAGE = "JobId,EndTime,WallTime,CpuTime,Processors,Cluster"


def read(output):
    """The records under each header, split as the repository does: at any `%%`, and at any of Unicode's line breaks."""
    found = {}
    for message in re.split(r"(?m)^(?=APEL-)", output)[1:]:
        header, _, body = message.partition("\n")
        *records, rest = body.split("%%")
        assert rest == "\n" and 0 < len(records) <= 1000
        for record in records:
            pairs = [tuple(map(str.strip, line.split(":", 1))) for line in record.strip().splitlines()]
            assert len(dict(pairs)) == len(pairs)
            found.setdefault(header, []).append(dict(pairs))
    keys = [tuple(each.get(name, "").lower() for name in KEY.split()) for each in found.get(SUMMARY, ())]
    assert len(set(keys)) == len(keys)
    return found


def export(site, *options, token=None, status=0):
    token = token or site.token("Operator")
    return guacs("export", "apel", "--url", site.url, "--token", token, "--site-name", "UNI-A", *options, status=status)


def benchmark(site, cluster, hepscore, *options):
    guacs("cluster", "set", cluster, "--hepscore", hepscore, *options, "--site", site.folder)


def caller(site, role, *options):
    guacs("policy", "add-role", role, *options, "--site", site.folder)
    return site.add_caller(role.lower(), "--role", role)


def number(normalised):
    return int(re.fullmatch(r"\{HEPscore23: (\d+)\}", normalised)[1])


def test_each_kind_of_message(site):
    site.client().publish([ended(1), ended(2, end_time=at(90), wall_time=5400.0, cpu_time=999.5)])
    benchmark(site, "alpha", "12.5")
    result = export(site, *MARCH, *ALL_KINDS)
    found, noon = read(result.stdout), int(NOON.timestamp())
    month = {"Site": "UNI-A", "Month": "3", "Year": "2026", "SubmitHost": "alpha", "NumberOfJobs": "2"}
    owner = {"GlobalUserName": COMPLETE.grid_id, "VO": "biomed", "VOGroup": "/biomed/br", "VORole": "Role=NULL"}
    owner |= {"NodeCount": "2", "Processors": "4"}
    assert found[SYNC] == [month]
    assert found[SUMMARY] == [
        {
            **month,
            **owner,
            "Infrastructure": "grid",
            "EarliestEndTime": str(noon + 3600),
            "LatestEndTime": str(noon + 5400),
            "WallDuration": "9000",
            "CpuDuration": "8000",
            "NormalisedWallDuration": "{HEPscore23: 112500}",
            "NormalisedCpuDuration": "{HEPscore23: 100000}",
        }
    ]
    assert found[JOBS][0] == {
        **owner,
        "Site": "UNI-A",
        "SubmitHost": "alpha",
        "MachineName": "alpha",
        "Queue": "short",
        "LocalJobId": "1",
        "LocalUserId": "alice",
        "FQAN": COMPLETE.fqan,
        "InfrastructureType": "grid",
        "WallDuration": "3600",
        "CpuDuration": "7000",
        "StartTime": str(noon),
        "EndTime": str(noon + 3600),
        "MemoryReal": "1048576",
        "MemoryVirtual": "2097152",
        "ServiceLevel": "{HEPscore23: 12.5}",
    }
    assert result.stderr == ""
    assert list(read(export(site, *MARCH).stdout)) == [SUMMARY]


def test_months_are_in_utc_and_benchmarks_change_at_the_sites_midnight(tmp_path):
    ends = ["02-28T23:59:59", "03-01T00:00:00", "03-15T02:59:59", "03-15T03:00:00", "03-31T23:59:59", "04-01T00:00:00"]
    with Site(tmp_path, timezone="America/Sao_Paulo") as site:
        times = [datetime.fromisoformat(f"2026-{each}Z") for each in ends]
        site.client().publish(ended(end, start_time=end - timedelta(hours=1), end_time=end) for end in times)
        benchmark(site, "alpha", "10")
        benchmark(site, "alpha", "20", "--since", "2026-03-15")
        found = read(export(site, *MARCH, *ALL_KINDS).stdout)
        months = read(export(site, "--since", "2026-01", "--until", "2026-05", "--latest", 2).stdout)[SUMMARY]
    assert [number(each["ServiceLevel"]) for each in found[JOBS]] == [10, 10, 20, 20]
    assert [number(each["NormalisedWallDuration"]) for each in found[SUMMARY]] == [60 * 3600]
    assert [(each["Month"], each["NumberOfJobs"]) for each in months] == [("3", "4"), ("4", "1")]


def test_clusters_with_no_benchmark_are_named_and_nothing_leaves(site, tmp_path):
    site.client().publish([ended(1), ended(2, cluster="beta"), ended(3, cluster=None, source="gamma")])
    benchmark(site, "alpha", "10")
    benchmark(site, "beta", "10", "--since", "2026-03-11")
    for options in (ALL_KINDS, ("--kind", "jobs"), ("--outbox", tmp_path / "queue")):
        result = export(site, *MARCH, *options, status=1)
        assert '"beta" on 2026-03-10' in result.stderr and '"gamma"' in result.stderr
        assert "alpha" not in result.output
    assert not (tmp_path / "queue").exists()
    assert len(read(export(site, *MARCH, "--kind", "sync").stdout)[SYNC]) == 3
    chosen = export(site, *MARCH, "--cluster", "alpha", "--cluster", "alhpa")
    assert len(read(chosen.stdout)[SUMMARY]) == 1
    assert chosen.stderr == 'No run of the cluster "alhpa" ended in those months.\n'
    (tmp_path / "file").touch()
    assert "file" in export(site, *MARCH, "--cluster", "alpha", "--outbox", tmp_path / "file", status=1).stderr


def test_policy_decides_what_leaves(site):
    site.client().publish([ended(1), ended(2, grid_id="/CN=Bob", user_name="bob"), ended(3, cluster="beta")])
    benchmark(site, "alpha", "10")
    benchmark(site, "beta", "11")
    nameless = export(site, *MARCH, *ALL_KINDS, token=caller(site, "Nameless", "--fields", USAGE)).stdout
    assert not re.search("alice|bob|User", nameless, re.IGNORECASE)
    assert [each["NumberOfJobs"] for each in read(nameless)[SUMMARY]] == ["2", "1"]

    token = caller(site, "Masked", "--fields", f"{USAGE},GridId", "--pseudonyms", "GridId")
    users = {each["GlobalUserName"] for each in read(export(site, *MARCH, token=token).stdout)[SUMMARY]}
    assert [user[:5] for user in users] == ["anon-", "anon-"]

    bob = site.add_caller("bob", "--role", "Researcher", "--user", "bob")
    assert "count only those" in export(site, *MARCH, token=bob).stderr
    assert [each.cluster for each in site.client(token=bob).benchmarks()] == ["alpha"]

    assert "WallTime, Processors" in export(site, *MARCH, token=site.token("Enterprise"), status=1).stderr
    for role in ("Enterprise", "Publisher", "University"):
        assert export(site, *MARCH, token=site.token(role), status=1).stdout == ""
        with pytest.raises(AccessDenied):
            site.client(role).benchmarks()


def test_no_value_adds_a_line_or_a_record_or_replaces_another(site):
    breaks = ["\n", "\r", "\x85", "\u2028", "\u2029", "%%", "%%%", "\n%%\n", "ã"]
    values = [*(f"a{each}Site: B" for each in breaks), "x" * 255 + "1", "x" * 255 + "2", "None", "ana", "Ana"]
    fields = ("user_name", "grid_id", "queue", "vo")
    runs = [ended(value, fqan=None, **dict.fromkeys(fields, value)) for value in values]
    runs += [ended(f"f{place}", fqan=f"/{value}/Role={value}") for place, value in enumerate(values)]
    runs += [ended("ana", cluster="al%%pha")]
    site.client().publish(runs)
    for cluster in ("alpha", "al%%pha"):
        benchmark(site, cluster, "10")
    output = export(site, *MARCH, *ALL_KINDS).stdout
    found = read(output)
    assert output.isascii() and r"GlobalUserName: a\xC3\xA3Site: B" in output
    records = [each for kind in found.values() for each in kind]
    assert {each["Site"] for each in records} == {"UNI-A"}
    assert max(len(value) for each in records for value in each.values()) == 255
    assert len({each["LocalJobId"].lower() for each in found[JOBS]} - {"none"}) == len(found[JOBS]) == len(runs)
    for kind in (SUMMARY, SYNC):
        assert sum(int(each["NumberOfJobs"]) for each in found[kind]) == len(runs)


def test_runs_with_little_known(site):
    site.client().publish(
        [
            event("JobAborted", 1, end_time=at(1)),
            event("JobCompleted", 2, end_time=at(2), wall_time=60.0, processors=1, project_name="atlasprd"),
            event("JobCompleted", 3, end_time=at(3), wall_time=0.0, project_name="atlasprd", fqan="/cms/uk"),
        ]
    )
    benchmark(site, "cluster", "10")
    result = export(site, *MARCH, "--kind", "jobs", "--vo", "atlasprd=atlas")
    assert [
        (int(each["EndTime"]) - int(each["StartTime"]), each.get("VO"), each.get("FQAN"), each["InfrastructureType"])
        for each in read(result.stdout)[JOBS]
    ] == [(0, None, None, "local"), (60, "atlas", None, "grid"), (0, "cms", None, "grid")]
    assert result.stderr == "1 run with no CpuTime went as 0.\n"
    empty = export(site, "--since", "2025", "--until", "2026")
    assert empty.stdout == "" and "no message" in empty.stderr


def test_the_timers_command_queues_messages_of_a_thousand_records(site, tmp_path):
    site.client().publish(ended(job, grid_id=f"/CN={job}", cpu_time=0.4) for job in range(1001))
    benchmark(site, "alpha", "10")
    unit = (CHECKOUT / "examples/systemd/guacs-apel.service").read_text().replace("\\\n", "")
    settings = {"${SITE_NAME}": "UNI-A", "${FIRST_MONTH}": "2026-03", "/var/spool/apel/outgoing": tmp_path / "queue"}
    _, *words, _ = shlex.split(re.search("ExecStart=(.*)", unit)[1])
    result = guacs(*(settings.get(word, word) for word in words), "--until", "2026-05", env=site.environment())
    queue = QueueSimple(str(tmp_path / "queue"))
    messages = [queue.get(name).decode() for name in queue if queue.lock(name)]
    assert result.stdout == ""
    assert sorted(each.count("%%") for each in messages) == [1, 1, 1000]
    assert sum(int(each["CpuDuration"]) for each in read("".join(messages))[SUMMARY]) == 400


def test_the_period_never_reaches_the_future_or_before_the_first_month():
    def month(number):
        return datetime(2026, number, 1, tzinfo=UTC)

    assert period(month(1), None, 2, NOON) == (month(2), NOON + timedelta(days=1))
    assert period(month(3), None, 2, NOON)[0] == month(3)
    assert period(month(1), month(9), None, month(4) - timedelta(hours=1)) == (month(1), month(4))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "2026-03-10"], "whole months"),
        (["--since", "2026-03-01T00:00+02:00"], "whole months"),
        (["--since", "9000-01"], "future"),
        (["--until", "2026-03"], "give 2026-04"),
        (["--site-name", "A\nSite: B"], "plain ASCII"),
        (["--site-name", ""], "plain ASCII"),
        (["--vo", "atlas"], "PROJECT=VO"),
        (["--vo", "a=b", "--vo", "a=c"], "two VOs"),
        (["--outbox", ""], "empty"),
    ],
)
def test_wrong_usage(options, cause):
    assert cause in guacs("export", "apel", *MARCH, "--site-name", "A", *options, status=2).stderr


@pytest.mark.slow
def test_a_month_of_a_real_log_equals_the_report_and_the_log(site, tmp_path):
    with gzip.open(shared("traces/HPC2N-2002-2.2-cln.swf.gz"), "rt", encoding="latin-1") as trace:
        lines = [next(trace) for _ in range(12_000)]
    (log := tmp_path / "hpc2n.swf").write_text("".join(lines))
    guacs("publish", "swf", log, "--source", "hpc2n", "--state", tmp_path / "state", env=site.environment())
    benchmark(site, "hpc2n", "9.7")
    benchmark(site, "hpc2n", "11.25", "--since", "2002-10-15")
    october = ("--since", "2002-10", "--until", "2002-11")
    found = read(export(site, *october, *ALL_KINDS).stdout)
    sums = Counter()
    for each in found[SUMMARY]:
        wall, processors = int(each["WallDuration"]), int(each["Processors"])
        sums.update(Jobs=int(each["NumberOfJobs"]), WallHours=wall, CpuHours=int(each["CpuDuration"]))
        sums.update(CoreHours=wall * processors, HepscoreHours=number(each["NormalisedWallDuration"]) * processors)

    options = ("--count-at", "end", "--show", ",".join(sums), "--to", "csv")
    [report] = csv.DictReader(io.StringIO(guacs("report", *october, *options, env=site.environment()).stdout))
    seconds = {name: Decimal(report[name]) * 3600 for name in sums}
    assert int(report["Jobs"]) == sums["Jobs"] == len(found[JOBS]) == int(found[SYNC][0]["NumberOfJobs"]) > 1000
    for name in ("WallHours", "CpuHours", "CoreHours"):
        assert round(seconds[name]) == sums[name] > 0
    rounding = sum(int(each["Processors"]) for each in found[SUMMARY]) / 2
    assert abs(seconds["HepscoreHours"] - sums["HepscoreHours"]) <= rounding

    origin = int(re.search(r"UnixStartTime: (\d+)", "".join(lines))[1])
    times = [[max(0, int(cell)) for cell in line.split()[1:4]] for line in lines if line.strip()[:1].isdigit()]
    walls = [each[2] for each in times if f"{datetime.fromtimestamp(origin + sum(each), UTC):%Y-%m}" == "2002-10"]
    assert (len(walls), sum(walls)) == (sums["Jobs"], sums["WallHours"])
