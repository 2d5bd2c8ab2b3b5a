import csv
import random
from datetime import timedelta

import numpy as np
import pytest

from guacs.protocol.record import Record
from guacs.tabular.record_csv import read_records
from tests.mgmt_app.forecast.workload import rows, run, saved, workload
from tests.support.needs import lightgbm, shared
from tests.support.records import NOON
from tests.support.site import guacs

lightgbm()

from mgmt_app.forecast.evaluation.replay import replay, usual_window  # noqa: E402
from mgmt_app.forecast.evaluation.trial import run_trial  # noqa: E402
from mgmt_app.forecast.models import acela  # noqa: E402
from mgmt_app.forecast.models.features import Past  # noqa: E402
from mgmt_app.forecast.models.jobs import Jobs  # noqa: E402

METHODS = ["requested", "worst-case", "l2", "acela", "acela-held", "guacs"]


@pytest.mark.slow
def test_on_a_real_trace_the_slo_holds_with_less_error_than_the_request_and_acela(tmp_path):
    path = tmp_path / "kth.csv"
    path.write_text(guacs("convert", "swf", shared("traces/KTH-SP2-1996-2.1-cln.swf.gz"), "--to", "csv").stdout)
    trial = run_trial(read_records(path))
    score = {each.method: each for each in trial.scores()}
    assert (score["requested"].jobs, round(score["requested"].mae)) == (7117, 6304)
    assert score["guacs"].opr >= 0.95 > 0.8 > score["l2"].opr
    assert (
        min(score["guacs"].opr_by_request, score["acela-held"].opr_by_request) >= 0.94 > score["acela"].opr_by_request
    )
    assert score["guacs"].mae < min(score["requested"].mae, score["acela"].mae / 1.25)
    outcome = {each.planner: each for each in replay(trial, usual_window(trial))}
    assert outcome["requested"].finished < outcome["guacs"].finished < outcome["oracle"].finished
    assert outcome["guacs"].completion >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("count", [300, 900], ids=["by rule", "by model"])
def test_changing_every_outcome_that_was_unknown_at_a_time_changes_no_forecast_made_before_it(count):
    # Jobs arrive in threes, so that an order which followed the outcomes would show.
    jobs = [job._replace(submit_time=NOON + timedelta(seconds=int(job.job_id) // 3 * 1800)) for job in workload(count)]
    moment = NOON + timedelta(seconds=count * 0.9 * 600 + 1)
    chance = random.Random(1)

    def rewritten(job):
        if job.end_time < moment:
            return job
        end = max(moment, job.start_time) + timedelta(seconds=chance.choice([1, 500, 200_000]))
        return job._replace(end_time=end, wall_time=(end - job.start_time).total_seconds(), status="failed")

    before, after = run_trial(jobs), run_trial(sorted(map(rewritten, jobs), key=lambda job: job.end_time))
    earlier = before.test.arrival < moment.timestamp()
    assert list(before.test.ids) == list(after.test.ids)
    assert (before.test.run != after.test.run)[earlier].sum() >= 3
    assert list(before.forecasts) == METHODS
    for method in METHODS:
        assert list(before.forecasts[method][earlier]) == list(after.forecasts[method][earlier]), method
    assert (before.forecasts["guacs"] != after.forecasts["guacs"]).any()


def test_a_part_leaves_out_the_jobs_that_ended_after_the_next_began():
    jobs = Jobs.finished(run(number, number * 100, 10_000 if number in (2, 13, 17) else 50) for number in range(20))
    train, select, test = ([int(each) for each in part.ids] for part in jobs.split(0.6, 0.75))
    assert (train, select, test) == ([0, 1, *range(3, 12)], [12, 14], [15, 16, 17, 18, 19])


@pytest.mark.slow
def test_the_slo_holds_when_the_workload_becomes_erratic_after_training():
    def slowed(number, chance):
        return chance.lognormvariate(0, 0.5) if number >= 2250 else 1

    score = {each.method: each for each in run_trial(workload(3000, slowed=slowed)).scores()}
    assert score["guacs"].opr >= 0.95 > 0.9 > score["acela"].opr
    assert score["guacs"].mae < score["requested"].mae / 4


@pytest.mark.slow
def test_the_slo_holds_for_the_few_long_jobs_that_are_dear_to_cover():
    def sized(job):
        if job.user_name != "dan":
            return job._replace(requested_time=7200.0)
        seconds = round(job.wall_time * chance.lognormvariate(0, 0.6))
        return job._replace(wall_time=float(seconds), end_time=job.start_time + timedelta(seconds=seconds))

    chance = random.Random(2)
    trial = run_trial(map(sized, workload(6000)))
    long = trial.test.request > 7200
    assert acela.opr(trial.forecasts["guacs"][long], trial.test.run[long]) >= 0.94


def test_acelas_score_is_the_error_with_a_penalty_only_below_the_slo():
    forecasts, runs = np.array([12, 12, 12, 6.0]), np.array([10, 10, 10, 12.0])
    assert acela.score(forecasts, runs, slo=0.75, alpha=10) == 3
    assert acela.score(forecasts, runs, slo=0.95, alpha=10) == 3 * (10 * 0.25 + 1)


def test_acela_chooses_a_training_set_without_its_stragglers():
    jobs = Jobs.finished(
        run(number, number * 10**6, 500_000 if number % 110 == 50 and number < 600 else 100 + number * 7 % 20)
        for number in range(800)
    )
    best = acela.fit_acela(Past(jobs), *jobs.split(0.8), slo=0.95, alpha=10)
    assert best.kept_percentile == 99
    assert best.score < 20


def test_the_printed_scores_follow_from_the_written_predictions(tmp_path):
    jobs = workload(800)
    never_ran, no_request = Record(job_id="a", end_time=NOON), run("b", 0, 60)
    history = saved(tmp_path / "records.csv", [never_ran, no_request, *jobs])
    result = guacs("forecast", "evaluate", history, "--to", "json", "--predictions", tmp_path / "out.csv")
    assert "no RequestedTime: 1" in result.stderr
    predictions = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["JobId"] for row in predictions] == [str(number) for number in range(600, 800)]
    took = {job.job_id: job.wall_time for job in jobs}
    assert [row["method"] for row in rows(result)] == METHODS
    for row in rows(result):
        errors = [float(each[row["method"]]) - took[each["JobId"]] for each in predictions]
        assert row["jobs"] == 200
        assert row["opr"] == pytest.approx(np.mean([error > 0 for error in errors]))
        assert row["mae"] == pytest.approx(np.mean(np.abs(errors)))
        assert 0 <= row["opr_longest_tenth"] <= 1
        # All ask for a day, so these quarters go by arrival.
        quarters = [np.mean([error > 0 for error in errors[start : start + 50]]) for start in range(0, 200, 50)]
        assert (row["worst_by_request"], row["opr_by_request"]) == ("24.0 h", pytest.approx(min(quarters)))


def test_a_partners_view_with_no_user_request_or_wall_time_is_enough():
    hidden = dict.fromkeys(("user_name", "requested_time", "submit_time", "wall_time", "processors"))
    score = {each.method: each for each in run_trial(job._replace(**hidden) for job in workload(1000)).scores()}
    assert "requested" not in score
    assert score["guacs"].opr >= 0.94
    assert score["guacs"].mae < score["worst-case"].mae / 4


@pytest.mark.parametrize("count", [1, 3, 60])
def test_too_little_history_is_said_and_the_rule_is_scored(tmp_path, count):
    result = guacs("forecast", "evaluate", saved(tmp_path / "few.csv", workload(count)), "--to", "json")
    assert "too little history" in result.stderr
    assert rows(result)[-1]["method"] == "guacs"
    assert rows(result)[-1]["opr"] == 1


def test_a_history_in_which_nothing_ran_is_refused(tmp_path):
    history = saved(tmp_path / "none.csv", [Record(job_id="1", end_time=NOON)])
    assert "no record is of a job that ran" in guacs("forecast", "evaluate", history, status=1).stderr


def test_the_records_are_never_overwritten(tmp_path):
    history = saved(tmp_path / "records.csv", workload(5))
    assert "overwrite" in guacs("forecast", "evaluate", history, "--predictions", history, status=2).stderr
    assert "overwrite" in guacs("forecast", "train", history, "--model", history, status=2).stderr
