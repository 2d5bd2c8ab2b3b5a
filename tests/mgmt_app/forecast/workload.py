"""A simulated workload, and its files."""

import json
import random
from datetime import timedelta

from guacs.protocol.record import Record
from guacs.tabular.record_csv import records_csv
from tests.support.records import NOON

# Each user runs one program, for about this many seconds.
DEFAULT_SECONDS = {"alice": 100, "bob": 600, "carol": 3000, "dan": 9000}
PROGRAMS = {"alice": "align", "bob": "blast", "carol": "cfd", "dan": "dft"}
REQUEST = 86_400.0


def run(job_id, start, seconds, **fields):
    """A finished run that started `start` seconds after noon."""
    began = NOON + timedelta(seconds=start)
    known = {"status": "completed", "wall_time": float(seconds), **fields}
    return Record(job_id=str(job_id), start_time=began, end_time=began + timedelta(seconds=seconds), **known)


def workload(count, first=0, slowed=lambda number, chance: 1):
    """A job every ten minutes, in order of EndTime as a history is."""
    chance = random.Random(first)
    jobs = []
    for number in range(first, first + count):
        user = chance.choice(list(DEFAULT_SECONDS))
        seconds = round(DEFAULT_SECONDS[user] * chance.lognormvariate(0, 0.2) * slowed(number, chance)) + 1
        job = run(number, number * 600 + 30, seconds, user_name=user, job_name=PROGRAMS[user], processors=4)
        jobs.append(job._replace(submit_time=NOON + timedelta(seconds=number * 600), requested_time=REQUEST))
    return sorted(jobs, key=lambda job: job.end_time)


def saved(path, records):
    path.write_text("".join(records_csv(records)))
    return path


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
