import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from mgmt_app.forecast.models.spread import Spread
from mgmt_app.forecast.planning.planner import Task, plan_window
from tests.mgmt_app.forecast.workload import rows, run, saved, workload
from tests.support.needs import CHECKOUT, lightgbm
from tests.support.site import guacs

lightgbm()

UPGRADES = {"agent": 60, "kernel": 600, "firmware": 1500, "reimage": 9000}
HISTORY = [
    run(f"{name}-{each}", each * 10_000, seconds + each, job_name=name, user_name="root")
    for name, seconds in UPGRADES.items()
    for each in range(30)
]


def running(job_id, host, name, seconds):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=seconds)
    return Record(job_id=job_id, exec_host=host, job_name=name, user_name="root", start_time=start)


@pytest.fixture
def plan(tmp_path):
    def plan(text, *options, history=HISTORY, status=0):
        (tmp_path / "pending.csv").write_bytes(text.encode())
        records = saved(tmp_path / "history.csv", history)
        return guacs("plan", tmp_path / "pending.csv", "--history", records, *options, status=status)

    return plan


def entries(result, kind):
    return [row for row in rows(result) if row["Entry"] == kind]


def names(result, kind):
    return [row["JobName"] for row in entries(result, kind)]


def test_higher_priority_goes_first_and_then_the_shorter_forecast(plan):
    result = plan(
        "ExecHost,JobName,Priority\nn1,kernel,\nn1,agent,0\nn1,firmware,5\n", "--window", "1h", "--to", "json"
    )
    assert names(result, "planned") == ["firmware", "agent", "kernel"]
    assert 0.97 <= entries(result, "total")[0]["Chance"] <= 1


def test_what_does_not_fit_is_left_out_with_its_reason_and_lesser_work_takes_the_room(plan):
    text = "ExecHost,JobName,Priority\nn1,reimage,9\nn1,firmware,5\nn1,kernel,3\nn1,agent,1\nn2,kernel,1\n"
    result = plan(text, "--window", "30m", "--to", "json")
    planned = {(row["ExecHost"], row["JobName"]) for row in entries(result, "planned")}
    assert planned == {("n1", "firmware"), ("n1", "agent"), ("n2", "kernel")}
    reasons = {row["JobName"]: row["Reason"].split(":")[0] for row in entries(result, "left-out")}
    assert reasons == {"reimage": "too long for the window", "kernel": "too little time after the work before it"}
    table = plan(text, "--window", "00:30:00").stdout
    assert "Left out:" in table
    assert "Planned 3, left out 2. Expected completion rate: 9" in table


def test_work_on_several_hosts_waits_for_all_of_them(plan):
    text = 'ExecHost,JobName,Priority\nn1,firmware,3\n"n1,n2",kernel,2\nn2,agent,1\n'
    result = plan(text, "--window", "1h", "--start", "2090-01-01T00:00Z", "--to", "json")
    assert [row["ExpectedStart"][11:16] for row in entries(result, "planned")] == ["00:00", "00:25", "00:35"]


def test_work_waits_for_its_host_to_drain(plan):
    history = [*HISTORY, running("a", "n1", "reimage", 1800), running("b", "n1 n2", "kernel", 0)]
    text = "ExecHost,JobName\nn1,agent\nn2,agent\n"
    result = plan(text, "--window", "1h", "--to", "json", history=history)
    first, second = entries(result, "drain")
    assert (first["RunningJobs"], second["RunningJobs"]) == (2, 1)
    drains_after = datetime.fromisoformat(first["ExpectedDrain"]) - history[-2].start_time
    assert 9000 <= drains_after.total_seconds() <= 9030
    assert entries(result, "planned")[0]["ExpectedStart"] == second["ExpectedDrain"] <= second["SafeDrain"]
    assert "drains too late" in entries(result, "left-out")[0]["Reason"]
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    for options in (["--ignore-running"], ["--start", tomorrow]):
        assert len(names(plan(text, "--window", "1h", "--to", "json", *options, history=history), "planned")) == 2


def test_with_no_history_work_is_packed_by_its_request(plan):
    text = "ExecHost,JobName,RequestedTime\nn1,a,00:30:00\nn1,b,00:30:00\nn1,c,00:40:00\nn1,d,\n"
    result = plan(text, "--window", "1h", "--to", "json", history=[])
    assert (names(result, "planned"), names(result, "left-out")) == (["a", "b"], ["d", "c"])
    assert "fewer than 3 similar jobs" in entries(result, "planned")[0]["Note"]


def test_margins_are_shared_between_unrelated_tasks_but_not_between_those_that_are_slow_together():
    def planned(kind_of):
        tasks = [Task(["n1"], 0, 50, Spread([100], [1]), kind_of(each)) for each in range(100)]
        return sum(not decision.refusal for decision in plan_window(tasks, 2000, 0.95, {}))

    assert 35 <= planned(lambda each: each) <= 40
    assert 20 <= planned(lambda each: "same") <= 28


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffexechost;jobname;priority\r\nn1;agent;1\r\n\r\nn1;kernel;2\r\n;;\r\n",
        "```\nExecHost,JobName,Priority\n,,-\nn1,agent,1\n#n1,firmware,9\nn1,kernel,2\nTotal,,3\n```\n",
        "Priority,JobName,ExecHost\n1,agent,n1\n2,kernel\u00a0,n1\n3,,TOTAL:\n",
        "Priority\tJobName\tExecHost\n1.0\tagent\tn1\n 2 \t kernel \tn1\n",
    ],
)
def test_a_spreadsheets_file_gives_the_same_plan(plan, text):
    assert names(plan(text, "--window", "1h", "--to", "json"), "planned") == ["kernel", "agent"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ExecHost,JobName,Priority\nn1,agent,high\n", 'pending.csv:2: Priority "high" is not a whole number'),
        ("ExecHost,JobName\nn1,agent\n,kernel\n", "pending.csv:3: ExecHost is missing"),
        ("ExecHost,RequestedTime\nn1,soon\n", 'pending.csv:2: RequestedTime "soon"'),
        ("", "pending.csv"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(plan, text, message):
    assert message in plan(text, "--window", "1h", status=1).stderr


def test_a_misspelt_column_is_pointed_out(plan):
    assert "did you mean Priority?" in plan("ExecHost,JobName,Priorty\nn1,agent,1\n", "--window", "1h").stderr


@pytest.mark.parametrize("options", [[], ["--window", "0"], ["--window", "1:30"], ["--window", "-4h"]])
def test_a_window_needs_a_clear_length(plan, options):
    assert "4h" in plan("ExecHost\nn1\n", *options, status=2).stderr


@pytest.mark.slow
def test_a_replay_accounts_for_all_scheduled_work(tmp_path):
    history = saved(tmp_path / "records.csv", workload(900))
    outcome = {
        row["planner"]: row for row in rows(guacs("plan", "--replay", history, "--window", "2d", "--to", "json"))
    }
    assert list(outcome) == ["requested", "worst-case", "acela", "guacs", "oracle"]
    assert (outcome["requested"]["windows"], outcome["requested"]["scheduled"]) == (2, 4)
    assert 0.9 * outcome["oracle"]["finished"] < outcome["guacs"]["finished"] <= outcome["oracle"]["finished"]
    for row in outcome.values():
        assert row["scheduled"] == row["finished"] + row["cancelled"]
        assert 0 < row["window_use"] <= 1


def test_the_commands_work_on_a_service_and_within_each_roles_view(site, tmp_path):
    client = site.client()
    client.publish(map(Event.ended, workload(700) + HISTORY))
    client.publish([Event(Topic("JobStarted"), running("a", "n1", "kernel", 60))])
    model, pending = tmp_path / "model.json", tmp_path / "pending.csv"
    pending.write_text("ExecHost,JobName\nn1,blast\nn1,dft\n")

    partner = site.environment("Enterprise")
    assert "trained on" in guacs("forecast", "train", "--model", model, env=partner).stderr
    (row,) = rows(
        guacs("forecast", "predict", "--field", "JobName=blast", "--model", model, "--to", "json", env=partner)
    )
    assert row["Method"] == "guacs"
    assert 600 < row["Forecast"] < 2000

    operator = site.environment("Operator")
    result = guacs("plan", pending, "--window", "2h", "--model", model, "--to", "json", env=operator)
    assert [row["Entry"] for row in rows(result)] == ["drain", "planned", "left-out", "total"]
    assert "n1" in guacs("plan", env=operator).stdout
    assert rows(guacs("forecast", "evaluate", "--user", "root", "--to", "json", env=operator))[0]["jobs"] == 30


@pytest.mark.slow
def test_the_example_plans_upgrades_that_guacs_run_recorded(site, tmp_path):
    environment = site.environment() | {"XDG_STATE_HOME": str(tmp_path)}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    command = ["sh", CHECKOUT / "examples/maintenance/upgrades.sh", "--to", "json"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    # A busy machine stretches the runs, so only what holds at any speed is checked.
    work = {(row["ExecHost"], row["JobName"]): row for row in rows(result) if "JobName" in row}
    assert len(work) == 6
    assert not any("Note" in row for row in work.values())
    assert work["node2", "firmware"]["Reason"].startswith("too long for the window")
    assert 1 <= work["node1", "firmware"]["MeanForecast"] < work["node2", "firmware"]["MeanForecast"]
    assert work["node2", "agent"]["Entry"] == "planned"


def test_a_name_that_nearly_matches_another_gets_a_warning(plan):
    said = plan("ExecHost,JobName\nnew,Kernel\nNew,agent\n", "--window", "1h").stderr
    assert 'JobName "Kernel" is not taken for "kernel"' in said and 'ExecHost "New" is not taken for "new"' in said
