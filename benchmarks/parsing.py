"""Finished jobs that each format reads in a CPU second, from a file on disk to events.

The baseline is a plain parser of the same lines: it splits them, makes three datetimes and fills a dict. The real logs
in ../shared and our captures are repeated to length. The YARN line is made up; CSV and XML hold the sacct jobs.
Repeated lines favour the formats' small caches of host lists and requests a little.
"""

import gzip
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from zoneinfo import ZoneInfo

from benchmarks.figures import SHARED, Figure
from guacs.protocol.record import Record
from guacs.tabular.record_csv import records_csv
from guacs.tabular.record_ur import records_ur
from publishers.log import Log
from publishers.report import Report
from publishers.tail.reader import Reader
from tests.support.release import Release

_CAPTURES = Path(__file__).resolve().parents[1] / "tests" / "publishers" / "formats" / "captures"
_JOBS = 40_000
_REPEATS = 3
_OWN_NUMBER = re.compile(r"\b\d{10}\b|(?<=ClusterId = )\d+")
_ZONE = ZoneInfo("America/Sao_Paulo")
_IN_RELEASE = """
import sys
from benchmarks.parsing import Path, _ends, _least_cpu
print(_least_cpu(lambda: sum(1 for _ in _ends(sys.argv[1], Path(sys.argv[2])))))
"""
_YARN_LINE = (
    "2026-03-10 13:00:00,120 INFO org.apache.hadoop.yarn.server.resourcemanager.RMAppManager$ApplicationSummary: "
    "appId=application_1773100000000_0041,name=count,user=alice,queue=default,state=FINISHED,trackingUrl=N/A,"
    "appMasterHost=node1,submitTime=1773143989000,startTime=1773143990000,launchTime=1773144000000,"
    "finishTime=1773147600000,finalStatus=SUCCEEDED,memorySeconds=14745600,vcoreSeconds=14400,"
    "preemptedMemorySeconds=0,preemptedVcoreSeconds=0,preemptedAMContainers=0,preemptedNonAMContainers=0,"
    "preemptedResources=<memory:0\\, vCores:0>,applicationType=MAPREDUCE\n"
)


def measure(scale: float) -> Iterator[Figure]:
    jobs = max(1000, int(_JOBS * scale))
    with tempfile.TemporaryDirectory() as folder:
        path, release = Path(folder) / "log", Release(Path(folder))
        for label, name, text, is_a_line_a_job in _logs(jobs, path):
            path.write_text(text)
            count = sum(1 for _ in _ends(name, path))
            rate = count / _least_cpu(lambda name=name: sum(1 for _ in _ends(name, path)))  # type: ignore[misc]
            if is_a_line_a_job:
                plain = count / _least_cpu(lambda: _split_plainly(path))
                yield Figure(label, rate, "jobs a CPU second", plain, "splitting into a dict", at_least=0.4)
            else:
                command = [*release.python, "-c", _IN_RELEASE, name, path]
                before = count / float(subprocess.check_output(command, stderr=subprocess.DEVNULL))
                aim = None if name == "csv" else 3
                yield Figure(label, rate, "jobs a CPU second", before, "release 0.1.0", at_least=aim)


def _logs(jobs: int, scratch: Path) -> Iterator[tuple[str, str, str, bool]]:
    """A label, the format, the log's text, and whether a job is one line of a scheduler's own log."""
    logs = SHARED / "logs"

    def repeated(path: Path, entry: str, count: int = jobs) -> str:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            entries = re.findall(entry, file.read(), re.MULTILINE)
        return "".join(islice(cycle(entries), count))

    sacct = repeated(logs / "sacct/xdmod-phillips.log", r"^\d.*\n")
    yield "sacct", "sacct", sacct, True
    yield "Slurm jobcomp", "slurm", repeated(_CAPTURES / "slurm/jobcomp.log", r"^JobId=.* ExitCode=.*\n"), True
    yield "PBS", "pbs", repeated(logs / "pbs/gratia-unl-torque-20110908", r"^[^;]*;E;.*\n"), True
    yield "Grid Engine", "gridengine", repeated(logs / "gridengine/wynton-8.1.9", r"^(?!.*:sge:0:0:)\w.*\n"), True
    yield "LSF", "lsf", repeated(logs / "lsf/gratia-lsb.acct.1", r'^"JOB_FINISH.*\n'), True
    yield "SWF", "swf", repeated(SHARED / "traces/HPC2N-2002-2.2-cln.swf.gz", r"^(?: *\d|; Unix).*\n"), True
    yield "YARN", "yarn", _YARN_LINE * jobs, True
    history = repeated(_CAPTURES / "htcondor/history", r"(?:^[^*].*\n)+\*\*\*.*\n", jobs // 10)
    # Whole lines of an ad are cached, so each job gets ids and times of its own.
    ads = (_shifted(ad, by) for by, ad in enumerate(history.split("***")))
    yield "HTCondor history", "htcondor", "***".join(ads), False
    yield "HTCondor events", "htcondor", (logs / "htcondor/lsst-noop_failed_1.log").read_text() * (jobs // 280), False
    scratch.write_text(sacct)
    records = list(islice(_ends("sacct", scratch), jobs // 2))
    yield "CSV", "csv", "".join(records_csv(records)), False
    yield "Usage Record", "ur", "".join(records_ur(records[: jobs // 10])), False


def _shifted(ad: str, by: int) -> str:
    return _OWN_NUMBER.sub(lambda found: str(int(found[0]) + by), ad)


def _ends(name: str, path: Path) -> Iterator[Record]:
    for batch in Reader(Log(name, (path,), _ZONE), Report(name)).round():
        if batch.rejections:
            raise ValueError(str(batch.rejections[0]))
        yield from [event.record for event in batch.events if event.record.end_time]


def _split_plainly(path: Path) -> None:
    with path.open() as file:
        first = file.readline()
        separator = max("|:, ", key=first.count)
        for number, line in enumerate(file):
            fields = dict(enumerate(line.split(None if separator == " " else separator)))
            fields.update({-which: datetime.fromtimestamp(number + which, UTC) for which in (1, 2, 3)})  # type: ignore[misc]


def _least_cpu(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(_REPEATS):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return min(seconds)
