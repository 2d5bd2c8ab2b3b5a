import json
import subprocess
import sys
from datetime import timedelta

import pytest

from guacs.protocol.errors import GuacsError
from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from mgmt_app.forecast.forecasts import Forecasts
from mgmt_app.forecast.models.spread import Spread
from tests.mgmt_app.forecast.workload import REQUEST, rows, run, saved, workload
from tests.support.needs import lightgbm
from tests.support.records import NOON
from tests.support.site import guacs

lightgbm()

HISTORY = workload(1000)
NOW = HISTORY[-1].end_time + timedelta(seconds=1)
BLAST = Record(user_name="bob", job_name="blast", processors=4, requested_time=REQUEST)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    guacs("forecast", "train", saved(folder / "records.csv", HISTORY), "--model", folder / "model.json")
    return folder / "model.json"


@pytest.fixture(params=["rule", "guacs"])
def forecaster(request, model):
    return Forecasts(HISTORY, model if request.param == "guacs" else None)


def running_for(seconds, job=BLAST):
    return job._replace(start_time=NOW - timedelta(seconds=seconds))


@pytest.mark.parametrize("job", [BLAST, BLAST._replace(requested_time=None), Record(job_name="blast")])
def test_a_forecast_lies_a_little_above_the_usual_run_time(forecaster, job):
    forecast = forecaster.forecast(job, NOW)
    assert 500 < forecast.typical < 700 < forecast.seconds < 1500
    assert (forecast.method == "rule") == (forecaster.notice is not None)
    assert "runs of this user's jobs" in forecast.basis or "runs of jobs of the same name" in forecast.basis


def test_a_new_user_gets_a_forecast_and_no_alert(forecaster):
    job = Record(user_name="erin", requested_time=REQUEST)
    assert 9000 <= forecaster.forecast(job, NOW).seconds <= REQUEST
    assert forecaster.progress([running_for(10**6, job)], NOW)[0].overdue is None


def test_the_expected_end_moves_on_with_the_time_already_run(forecaster):
    fresh, late, stuck, queued = forecaster.progress([running_for(0), running_for(750), running_for(9000), BLAST], NOW)
    assert 500 < (fresh.expected_end - NOW).total_seconds() < 700
    assert 0 < (late.expected_end - NOW).total_seconds() < 200
    assert NOW < stuck.expected_end < stuck.safe_end
    assert (fresh.overdue, late.overdue, queued) == (None, None, None)
    assert "It has run for 2.5 h. Jobs of its kind typically take 10 min" in stuck.overdue


def test_a_saved_model_follows_a_user_whose_jobs_grow_longer(model):
    history = HISTORY + workload(200, first=1000, slowed=lambda *_: 5)
    assert 3000 < Forecasts(history, model).forecast(BLAST, history[-1].end_time).seconds < 9000


def test_a_saved_model_grows_careful_after_misses_on_other_users_jobs(model):
    def forecast_after(spread):
        later = workload(400, first=1000, slowed=lambda _, chance: chance.lognormvariate(0, spread))
        history = HISTORY + [job for job in later if job.user_name != "bob"]
        return Forecasts(history, model).forecast(BLAST, NOW).seconds

    assert forecast_after(1) > forecast_after(0)


def test_a_running_job_is_a_miss_once_it_has_outrun_its_forecast_and_only_for_its_class(model):
    def forecast(seconds_run, **fields):
        running = [running_for(0, BLAST._replace(job_id=str(each), **fields)) for each in range(30)]
        now = NOW + timedelta(seconds=seconds_run)
        found = Forecasts([*HISTORY, *running], model, now).forecast(BLAST, NOW)
        return found.seconds, found.spread.quantile(0.9)

    calm = Forecasts(HISTORY, model).forecast(BLAST, NOW)
    assert forecast(60) == forecast(50_000, requested_time=3600.0) == (calm.seconds, calm.spread.quantile(0.9))
    assert all(alarmed > usual for alarmed, usual in zip(forecast(50_000), forecast(60), strict=True))


def test_predict_counts_the_services_running_jobs(model, site):
    def predicted():
        fields = ("UserName=bob", "JobName=blast", f"RequestedTime={REQUEST}", f"SubmitTime={NOW.isoformat()}")
        options = [part for field in fields for part in ("--field", field)]
        return rows(guacs("forecast", "predict", *options, "--model", model, "--to", "json", env=site.environment()))[0]

    site.client().publish(Event.ended(job) for job in HISTORY)
    calm = predicted()
    site.client().publish(Event(Topic.STARTED, running_for(0)._replace(job_id=f"r{each}")) for each in range(30))
    assert predicted()["Forecast"] > calm["Forecast"]


def test_the_rule_is_the_one_that_the_manual_states():
    def seconds(count, request=None, name="patch"):
        history = [run(each, each * 1000, 100 + each, job_name="patch") for each in range(count)]
        return Forecasts(history).forecast(Record(job_name=name, requested_time=request)).seconds

    assert seconds(99) == pytest.approx(1.1 * 194)
    assert seconds(99, request=200.0) == 200
    assert seconds(5) == 2 * 104
    assert seconds(5, request=900.0) == seconds(0, request=900.0) == 900
    assert seconds(99, name="other") == 2 * 198
    assert Forecasts([]).forecast(Record(job_name="patch")) is None


def test_work_that_is_slow_on_one_host_is_forecast_for_that_host():
    history = [
        run(f"{host}{each}", each * 1000, seconds, job_name="patch", exec_host=host, command=f"ssh {host} patch")
        for each in range(20)
        for host, seconds in (("old", 500), ("new", 50))
    ]
    old, new = Forecasts(history).forecasts([Record(job_name="patch", exec_host=host) for host in ("old", "new")])
    assert (round(old.seconds), round(new.seconds)) == (550, 55)


def test_a_quantile_given_the_time_already_run_is_that_of_the_runs_that_are_left():
    spread = Spread([100, 200], [0.5, 0.75])
    assert spread.quantile(0.5, after=100) == 200
    assert spread.quantile(0.75, after=200) == spread.quantile(1 - 0.25 / 4) == 400
    assert spread.chance_within(400) == 1 - 0.25 / 4


def test_advice_goes_to_users_whose_completed_jobs_need_far_less_than_they_ask():
    def jobs(user, count, seconds, **fields):
        return [run(each, 0, seconds, user_name=user, requested_time=36_000.0, **fields) for each in range(count)]

    history = jobs("wasteful", 12, 1000) + jobs("close", 12, 30_000) + jobs("rare", 3, 10)
    history += jobs("crashing", 12, 5, status="failed") + jobs("varied", 12, 10) + jobs("varied", 1, 35_000)
    (advice,) = Forecasts(history).request_advice()
    assert (advice.user, advice.requested, advice.suggested, advice.covered) == ("wasteful", 36_000, 1800, 12)


@pytest.mark.slow
def test_acela_can_be_trained_and_asked(model, tmp_path):
    history, path = model.with_name("records.csv"), tmp_path / "acela.json"
    assert "chose quantile" in guacs("forecast", "train", history, "--method", "acela", "--model", path).stderr
    jobs = saved(tmp_path / "jobs.csv", [BLAST._replace(submit_time=NOW)])
    (row,) = rows(guacs("forecast", "predict", jobs, "--model", path, "--history", history, "--to", "json"))
    assert row["Method"] == "acela"
    assert 600 < row["Forecast"] < 12_000


def test_training_on_too_little_says_so_and_the_model_falls_back(tmp_path):
    history, path = saved(tmp_path / "few.csv", workload(50)), tmp_path / "model.json"
    assert "too little history" in guacs("forecast", "train", history, "--model", path).stderr
    result = guacs("forecast", "predict", "--field", "JobName=blast", "--model", path, "--history", history)
    assert "too little history" in result.stderr
    assert "2 times the longest" in result.stdout


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"version": 2', '"version": 3'), "format version 3.*upgrade GUACS"),
        (lambda text: text.replace("num_leaves=", "num_leaves=9", 1), "damaged"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "[]", "not a forecast model"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_cause(model, tmp_path, damage, message):
    (tmp_path / "bad").write_text(damage(model.read_text()))
    with pytest.raises(GuacsError, match=message):
        Forecasts(HISTORY, tmp_path / "bad")


def test_a_model_is_text_that_names_nobody(model):
    assert json.loads(model.read_text())["model"]["trees"].startswith("tree\n")
    assert "alice" not in model.read_text()


def test_a_model_of_the_first_format_still_gives_the_same_forecasts(request):
    forecaster = Forecasts(HISTORY[:500], request.path.with_name("model-version-1.json"))
    forecast = forecaster.forecast(BLAST, NOON + timedelta(seconds=500 * 600))
    assert (forecast.method, forecast.seconds, round(forecast.typical)) == ("guacs", 867, 563)


def test_without_the_extra_the_outlook_falls_back_and_the_commands_name_it(model):
    script = f"""
import pathlib, sys
sys.modules["numpy"] = sys.modules["lightgbm"] = None
from guacs.cli import main
from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from mgmt_app.forecast.forecasts import Forecasts
forecaster = Forecasts([], pathlib.Path({str(model)!r}))
print(forecaster.forecast(Record(requested_time=60.0)).seconds, forecaster.notice)
main(["forecast", "evaluate", {str(model.with_name("records.csv"))!r}])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.startswith("60.0 Forecasts follow a simple rule")
    assert result.returncode == 1
    assert result.stderr.startswith('Error: a forecast model needs the extra "forecast"')
    assert 'pip install ".[forecast]"' in result.stderr
