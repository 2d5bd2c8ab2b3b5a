import csv

from guacs.protocol.correlation import Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection
from tests.support.needs import CHECKOUT
from tests.support.site import guacs

CAPTURE = CHECKOUT / "tests" / "publishers" / "formats" / "captures" / "slurm" / "sacct-parsable2.txt"


def publish(site, path, source, tmp_path, status=0):
    options = ["--source", source, "--timezone", "UTC", "--state", tmp_path / f"{source}-{path.name}"]
    return guacs("publish", "sacct", path, *options, env=site.environment("Publisher"), status=status)


def allocations(site, source):
    return Monitoring(site.client()).correlate(Filters(selection=Selection(source=source), last=100, points=0))


def test_real_steps_become_executions_of_their_own_runs_and_add_no_usage(shared_site, tmp_path):
    (again := tmp_path / "again.txt").write_bytes(CAPTURE.read_bytes())
    for path in (CAPTURE, again):
        publish(shared_site, path, "steps", tmp_path)
    found = allocations(shared_site, "steps")
    cells = (line.split("|") for line in CAPTURE.read_text().splitlines())
    steps = [(row[0], row[9]) for row in cells if "." in row[0] and not row[0].endswith(".extern")]
    assert len(steps) > 10
    assert sorted(steps) == sorted(
        (f"{each.record.job_id}.{step.execution_id}", f"{step.start_time:%Y-%m-%dT%H:%M:%S}")
        for each in found
        for step in each.executions
    )
    requeued = [[step.parameters["state"] for step in each.executions] for each in found if each.record.job_id == "2"]
    assert requeued == [["COMPLETED"], ["CANCELLED"]]
    converted = csv.DictReader(guacs("convert", "sacct", CAPTURE, "--to", "csv").stdout.splitlines())
    assert sorted(float(row["CpuTime"] or 0) for row in converted) == sorted(
        each.record.cpu_time or 0 for each in found
    )


def test_a_bad_step_loses_neither_its_job_nor_the_other_steps(shared_site, tmp_path):
    span = "2026-01-05T10:00:00|2026-01-05T10:10:00"
    lines = ["JobID|State|ExitCode|Start|End|MaxRSS|JobName", f"5|COMPLETED|0:0|{span}||job"]
    lines += ["5.0|COMPLETED|0:0|yesterday|2026-01-05T10:10:00|2M|undated", f"5.1|FAILED|2:0|{span}|1M|{'x' * 70_000}"]
    lines += [f"5.2|FAILED|2:0|{span}|1M|solver", f"5.extern|COMPLETED|0:0|{span}|1K|extern"]
    (log := tmp_path / "steps.txt").write_text("\n".join(lines) + "\n")
    said = publish(shared_site, log, "bad-steps", tmp_path, status=1).stderr
    assert "step 5.0 is not recorded" in said and "job 5, execution 1: the service refused it" in said
    [allocation] = allocations(shared_site, "bad-steps")
    assert allocation.record.resident_memory == 2 << 20
    assert [(each.application, each.exit_code) for each in allocation.executions] == [("solver", 2)]
