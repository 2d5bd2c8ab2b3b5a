"""Made-up records for tests."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)

COMPLETE = Record(
    job_id="1",
    job_name="kinetics",
    user_name="alice",
    grid_id="/C=BR/O=Example Grid/OU=University A/CN=Alice Souza",
    project_name="virology",
    queue="short",
    from_host="login.example.org",
    exec_host="node1 node2",
    start_time=NOON,
    end_time=NOON + timedelta(hours=1),
    cpu_time=7000.5,
    wall_time=3600.0,
    processors=4,
    num_nodes=2,
    memory=2 << 30,
    disk=560,
    network=1_000_000,
    charge=Decimal("12.345678"),
    status="completed",
    source="cluster",
    submit_time=NOON - timedelta(minutes=30),
    requested_time=7200.0,
    requested_memory=4 << 30,
    resident_memory=1 << 30,
    gpus=1,
    exit_code=0,
    command="./kinetics --steps 10",
    end_reason="exit",
    cluster="alpha",
    qos="normal",
    eligible_time=NOON - timedelta(minutes=20),
    gpu_model="a100",
    billing=Decimal("6.5"),
    energy=1_800_000,
    vo="biomed",
    fqan="/biomed/br/Role=NULL/Capability=NULL",
)


def at(minutes):
    return NOON + timedelta(minutes=minutes)


def ended(job_id="1", **fields):
    """The end of a run that has every field."""
    return Event.ended(COMPLETE._replace(job_id=str(job_id), **fields))


def event(topic, job_id="1", **fields):
    """An event with just these fields."""
    return Event(Topic(topic), Record(job_id=str(job_id), **{"source": "cluster", **fields}))
