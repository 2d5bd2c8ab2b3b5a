"""Logs to read, and a follower that is driven by hand, one round at a time."""

import json
import os
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from guacs.protocol.selection import Selection
from guacs.tabular.record_json import records_json
from publishers.log import Log
from publishers.report import Report
from publishers.tail.reader import Reader
from tests.support.needs import CHECKOUT
from tests.support.site import guacs, start_guacs

EXAMPLES = CHECKOUT / "examples" / "logs"
ZONE = "America/Sao_Paulo"
_FIRST_END = datetime(2026, 3, 1, tzinfo=UTC)


def end_of(job):
    return _FIRST_END + timedelta(seconds=job)


def jobcomp(*jobs, name="work", user="alice"):
    """Lines as Slurm 22.05 writes them, in UTC."""
    return "".join(
        f"JobId={job} UserId={user}(1001) GroupId=staff(1001) Name={name} JobState=COMPLETED Partition=batch "
        f"TimeLimit=60 StartTime=2026-03-01T00:00:00 EndTime={end_of(job):%FT%T} NodeList=node01 NodeCnt=1 ProcCnt=1 "
        "WorkDir=/home/alice ReservationName= Tres=cpu=1,mem=100M,node=1,billing=1 Account=kinetics QOS=normal WcKey= "
        "Cluster=example SubmitTime=2026-03-01T00:00:00 EligibleTime=2026-03-01T00:00:00 DerivedExitCode=0:0 "
        "ExitCode=0:0 \n"
        for job in jobs
    )


def append(path, text):
    with path.open("ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def age(path, seconds=3600):
    then = time.time() - seconds
    os.utime(path, (then, then))


def converted(*arguments, status=0, **options):
    """The records as dicts, and standard error."""
    result = guacs("convert", *arguments, "--to", "json", status=status, **options)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def stored(client, source=None):
    """In the same shape as `converted` gives them."""
    return [json.loads(line) for line in records_json(client.records(Selection(source=source)))]


def start_publisher(*arguments, environment, log):
    return start_guacs(["publish", *arguments], log, environment)


class Follower:
    def __init__(self, *paths, format_name="slurm", zone="UTC", follow=True):
        self._log = Log(format_name, paths, ZoneInfo(zone))
        self._follow = follow
        self.report = Report(format_name)
        self.reader = Reader(self._log, self.report, follow=follow, saved={})
        self.rejections = []

    def restart(self):
        saved = json.loads(json.dumps(self.reader.to_json()))
        self.reader.finder.close()
        self.reader = Reader(self._log, self.report, follow=self._follow, saved=saved)

    def events(self):
        batches = list(self.reader.round())
        self.rejections += [rejection for batch in batches for rejection in batch.rejections]
        return [event for batch in batches for event in batch.events]

    def jobs(self):
        """The ids of the jobs that this round finds."""
        return [int(event.record.job_id) for event in self.events()]
