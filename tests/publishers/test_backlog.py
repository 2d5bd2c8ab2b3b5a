"""Many events at once go as JSON, in batches of a bounded size."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from threading import Event as Signal
from zoneinfo import ZoneInfo

import pytest

from guacs.protocol.events import Event, Receipt
from publishers.log import Log
from publishers.report import Report
from publishers.send.sender import Sender
from publishers.tail import reader
from tests.publishers.formats import lines
from tests.publishers.logs import jobcomp
from tests.support.needs import shared
from tests.support.records import at, ended, event
from tests.support.site import guacs

ZONE = ZoneInfo("America/Sao_Paulo")
MANY = [ended(number) for number in range(300)]


def send(site, events, monkeypatch=None):
    """The refusals, and the receipt. With `monkeypatch`, SOAP is shut."""
    client, report = site.client(), Report("test")
    if monkeypatch:
        monkeypatch.delattr(type(client), "set_properties")
    refused = Sender(client, report, Signal(), notify=True, patience=0).send(events)
    if monkeypatch:
        monkeypatch.undo()
    return refused, report.receipt


def test_a_run_is_the_same_through_either_door(site, monkeypatch):
    odd = [
        {"job_name": 'a\x00 <b>\r\n"ação" ', "user_name": " alice", "exec_host": "n1  n2 n1", "queue": ""},
        {"start_time": at(0).astimezone(ZONE), "end_time": at(60).replace(microsecond=999_999)},
        {"cpu_time": 0.0005, "wall_time": 2.6745, "requested_time": 60},
        {"charge": Decimal("1E+2"), "billing": Decimal("0.50"), "exit_code": -1, "memory": 2**63 - 1},
    ]
    events = MANY + [ended(f"odd{number}", **fields) for number, fields in enumerate(odd)]
    assert send(site, events, monkeypatch) == ({}, Receipt(added=304))
    assert site.client().publish(events) == Receipt(unchanged=304)


@pytest.mark.parametrize(
    ("format_name", "log"), [("pbs", "pbs/gratia-unl-torque-20110908"), ("gridengine", "gridengine/wynton-8.1.9")]
)
def test_so_is_each_of_a_real_log(site, monkeypatch, format_name, log):
    reading = reader.Reader(Log(format_name, (shared(f"logs/{log}"),), ZONE), Report("test"))
    events = [Event(each.topic, reading.completed(each.record)) for batch in reading.round() for each in batch.events]
    ends = [each for each in events if each.is_end][:2000]
    refused, receipt = send(site, (ends * 200)[:2000], monkeypatch)
    assert (refused, receipt.added > 0) == ({}, True)
    assert site.client().publish(ends) == Receipt(unchanged=len(ends))


@pytest.mark.parametrize("bad", [{"processors": -1}, {"wall_time": float("nan")}, {"cpu_time": float("inf")}])
def test_a_bad_event_is_refused_alone(site, bad):
    refused, receipt = send(site, [*MANY[:250], ended("bad", **bad), *MANY[250:]])
    assert (list(refused), receipt.added) == ([250], 300)


def test_text_that_json_cannot_carry_is_stored_as_xml_stores_it(site):
    assert send(site, [*MANY, ended("odd", job_name="a\udc80")]) == ({}, Receipt(added=301))
    assert {each.job_name for each in site.client().records() if each.job_id == "odd"} == {"a\ufffd"}


def test_wide_jobs_come_in_small_batches_and_a_state_resumes_between_them(tmp_path):
    path = tmp_path / "jobcomp.log"
    path.write_text("".join(lines.jobcomp(job, nodes="rack-a-compute-node[00001-20000]") for job in range(30)))
    log = Log("slurm", (path,), UTC)
    first = reader.Reader(log, Report("test"), saved={})
    batches = list(islice(first.round(), 2))
    batches += reader.Reader(log, Report("test"), saved=json.loads(json.dumps(first.to_json()))).round()
    assert max(len(batch.events) for batch in batches) == 5
    assert [each.record.job_id for batch in batches for each in batch.events] == list(map(str, range(30)))


def test_files_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_MAX_FILES", 2)
    for job in range(3):
        (tmp_path / f"jobcomp{job}").write_text(jobcomp(job))
    assert "over 2 logs, the limit" in guacs("convert", "slurm", tmp_path, status=1).stderr


def test_starts_past_the_limit_of_open_runs_are_refused_and_ends_are_not(site):
    site.stop()
    site.configure("[limits]\nopen_runs = 3")
    site.start()
    starts = [event("JobStarted", job, start_time=datetime(2026, 3, 10, tzinfo=UTC)) for job in range(5)]
    refused, receipt = send(site, [*starts, ended("other")])
    assert (list(refused), receipt.added) == ([3, 4], 1)
    assert "limit of 3 open runs" in refused[3]
    assert len(list(site.client().running_jobs())) == 3
