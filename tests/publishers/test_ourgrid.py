import csv

import pytest

from guacs.protocol.events import Topic
from tests.publishers.logs import EXAMPLES, ZONE, Follower, append, converted
from tests.support.needs import shared

CAPTURE = EXAMPLES / "ourgrid"
STATUS = {"FINISHED": "completed", "FAILED": "failed", "ABORTED": "aborted", "CANCELLED": "aborted"}


def lines_of(name):
    return [(line, name) for line in (CAPTURE / name).read_text().splitlines(keepends=True) if "@grid" in line[:200]]


def last_ends(events):
    return {event.record.job_id: event.record for event in events if event.is_end}


def at_once():
    return Follower(CAPTURE, format_name="ourgrid", zone=ZONE, follow=False).events()


def test_twenty_replicas_finish_with_the_right_status_and_one_is_still_running():
    with (CAPTURE / "truth-replicas.tsv").open() as file:
        truth = {f"{row['replica']}.grid.example.org-c0a5c43f": row for row in csv.DictReader(file, delimiter="\t")}
    records, _ = converted("ourgrid", CAPTURE, "--timezone", ZONE)
    assert len(records) == 20
    assert {record["JobId"]: (record["Status"], record["ExecHost"]) for record in records} == {
        job: (STATUS[row["state"]], row["worker"]) for job, row in truth.items() if row["state"] != "RUNNING"
    }
    assert {event.record.job_id for event in at_once() if event.topic is Topic.STARTED} == truth.keys()


def test_the_peer_s_figures_are_wall_time_and_network():
    ends = {job.partition(".grid")[0]: record for job, record in last_ends(at_once()).items()}
    assert (ends["11.1.1"].wall_time, ends["11.1.1"].cpu_time, ends["3.1.2"].network) == (30.116, None, 12)
    assert (ends["7.2.1"].exit_code, ends["4.1.1"].wall_time) == (127, 17.349)
    assert f"{ends['1.1.2'].end_time:%T%z}" == "15:26:18+0000"


@pytest.mark.parametrize("order", ["as written", "peer first", "broker first"])
def test_following_with_a_restart_after_every_line_gives_the_same_records(tmp_path, order):
    broker, peer = lines_of("broker.log"), lines_of("peer.log")
    lines = {"as written": sorted(broker + peer), "peer first": peer + broker, "broker first": broker + peer}[order]
    follower = Follower(tmp_path, format_name="ourgrid", zone=ZONE)
    events = []
    for line, name in lines:
        append(tmp_path / name, line)
        events += follower.events()
        follower.restart()
    assert last_ends(events) == last_ends(at_once())
    if order == "as written":
        assert len(events) == 21 + 20


def test_ids_that_restart_with_the_broker_do_not_inherit_failures(tmp_path):
    for name in ("broker.log", "peer.log"):
        text = (CAPTURE / name).read_text()
        next_day = text.replace("2026-12-25", "2026-12-26").replace("Grid process FAILED", "Nothing")
        (tmp_path / name).write_text(text + next_day)
    records, _ = converted("ourgrid", tmp_path)
    assert [each["Status"] for each in records if each["JobId"].startswith("2.1.1.")] == ["failed", "completed"]
    assert len(records) == 40


def test_logs_at_the_packaged_level_get_the_setting_to_change():
    records, errors = converted("ourgrid", shared("logs/ourgrid/packaged-level"), status=1)
    assert records == []
    assert errors.count("set the logger org.ourgrid to debug") == 1


def test_one_log_alone_asks_for_the_other():
    assert "give both" in converted("ourgrid", CAPTURE / "broker.log")[1]
