"""A small made-up cluster, with something for every page to show."""

from datetime import UTC, datetime, timedelta

from guacs.protocol.events import Event, Topic
from guacs.protocol.executions import Execution
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.samples import Sample
from tests.support.records import COMPLETE

NOW = datetime.now(UTC).replace(microsecond=0)
# Each would run or restyle the page if it were taken for markup. A host's name has no spaces.
HOSTILE_NAME = "<script>window.ran = 1</script>"
HOSTILE_HOST = "<img/src=x/onerror=window.ran=1>"
HOSTILE_PROJECT = '<a href="/x">p</a>&amp;'
HOSTILE_USER = "=1+1'\"<b>"
KINETICS_RUNS = 120


def run(job_id, minutes_ago, minutes=10, **fields):
    end = NOW - timedelta(minutes=minutes_ago)
    start = end - timedelta(minutes=minutes)
    times = {"submit_time": start - timedelta(minutes=2), "start_time": start, "end_time": end}
    times["eligible_time"] = times["submit_time"]
    usual = {"exec_host": "node1", "num_nodes": 1, "wall_time": minutes * 60.0, "cpu_time": minutes * 180.0}
    return COMPLETE._replace(job_id=str(job_id), **{**times, **usual, **fields})


def started(job_id, minutes_ago, **fields):
    ending = dict.fromkeys(("end_time", "status", "wall_time", "cpu_time", "exit_code", "end_reason", "charge"))
    return Event(Topic.STARTED, run(job_id, 0, minutes_ago, **fields)._replace(**ending))


def fill(client):
    """node3 fails whatever it runs. Job `wide` has two executions, and leaves node2 idle."""
    users = ("alice", "bob", "carol", "dave", "erin")
    runs = [
        run(
            number,
            300 + 20 * number,
            user_name=users[number % 5],
            grid_id=None,
            exec_host=f"node{number % 4}",
            status="failed" if number % 4 == 3 else "completed",
        )
        for number in range(KINETICS_RUNS)
    ]
    runs += [
        run("wide", 60, 60, job_name="weather", exec_host="node1 node2", num_nodes=2, processors=8),
        run("sleeper", 200, 60, job_name="editor", user_name="bob", grid_id=None, cpu_time=1.0, processors=16),
        run(
            HOSTILE_NAME,
            30,
            job_name=HOSTILE_NAME,
            command=HOSTILE_NAME,
            user_name=HOSTILE_USER,
            grid_id=None,
            queue=HOSTILE_NAME,
            project_name=HOSTILE_PROJECT,
            exec_host=HOSTILE_HOST,
            source=HOSTILE_NAME,
            cpu_time=0.0,
        ),
    ]
    going = [
        started("fresh", -120),  # so that it is not yet due, however long after NOW a test looks
        started("stuck", 600, exec_host=HOSTILE_HOST),
        started("odd", 1, job_name=HOSTILE_NAME, user_name="bob"),
    ]
    client.publish([*map(Event.ended, runs), *going])
    monitoring = Monitoring(client)
    monitoring.add_executions(
        Execution(
            job_id="wide",
            source="cluster",
            execution_id=name,
            application=HOSTILE_NAME if name == "solve" else "mesher",
            start_time=NOW - timedelta(minutes=began),
            end_time=NOW - timedelta(minutes=began - 30),
            exit_code=0,
        )
        for name, began in (("mesh", 120), ("solve", 90))
    )
    assert not monitoring.add_samples(list(_samples())).problems


def _samples():
    for minutes_ago in range(119, 59, -1):
        moment = NOW - timedelta(minutes=minutes_ago)
        for host, cores in (("node1", 1 if minutes_ago >= 90 else 3), ("node2", 0.2)):
            yield Sample(host, moment, "job_cpu", cores, 60, "wide", "cluster")
            yield Sample(host, moment, "cpu", 25 * cores, 60)
        if not 80 < minutes_ago < 100:
            for kind, cores in (("configured", 8), ("free", 5), ("granted", 4)):
                yield Sample("node1", moment, f"capacity.{kind}_cores", cores, 60)
                yield Sample("node1", moment, f"capacity.{kind}_memory", cores << 30, 60)
        yield Sample("spare", moment, "cpu", 0, 60)
