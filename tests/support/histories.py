"""Seeded random records and views, for property tests."""

from decimal import Decimal

from guacs.protocol.record import FIELD, Record
from guacs.protocol.view import WHOLE_VIEW, Comparison, Grant, RowTest, View
from tests.support.records import at

_ALWAYS = frozenset({"JobId", "EndTime"})
_COMPANY = (RowTest("GridId", Comparison.STARTS_WITH, "/O=B/"), RowTest("GridId", Comparison.ENDS_WITH, "@b.example"))
_ALICE = (RowTest("UserName", Comparison.EQUALS, "alice"),)
_NINE = _ALWAYS | {"StartTime", "JobName", "FromHost", "GridId", "CpuTime", "Charge", "Status"}

VIEWS = {
    "whole": WHOLE_VIEW,
    "nine fields": View((Grant(_NINE),)),
    "own rows": View((Grant(frozenset(FIELD), rows=(_COMPANY,)),)),
    "pseudonyms": View((Grant(frozenset(FIELD) - {"GridId"}, frozenset({"UserName", "ExecHost"})),), b"key"),
    "mixed": View(
        (
            Grant(frozenset(FIELD), rows=(_ALICE,)),
            Grant(_ALWAYS | {"WallTime", "UserName", "Charge"}, frozenset({"UserName"}), (_COMPANY,)),
            Grant(_ALWAYS | {"Processors", "Queue", "Status"}, rows=((RowTest("Queue", Comparison.EQUALS, "long"),),)),
        ),
        b"key",
    ),
}


def random_record(random, job_id, end_time=None):
    def sometimes(*values):
        return None if random.random() < 0.2 else random.choice(values)

    end = (end_time - at(0)).total_seconds() / 60 if end_time else random.randrange(-60 * 24 * 70, 60 * 24 * 70, 20)
    return Record(
        job_id=str(job_id),
        end_time=at(end),
        source=random.choice(["cluster", "grid"]),
        status=random.choice(["completed", "completed", "failed", "aborted"]),
        job_name=sometimes("kinetics", "a<b", "4", "4.0", "ação"),
        user_name=sometimes("alice", "bob", "Alice", "joão"),
        grid_id=sometimes("/O=B/CN=Bob", "/O=A/CN=Alice", "bob@b.example", "eve@notb.example", "e"),
        project_name=sometimes("virology", "physics"),
        queue=sometimes("short", "long"),
        exec_host=sometimes("n1", "n2", "n1 n2", "n10 n2 n3"),
        start_time=sometimes(at(end - 90), at(end), at(end - 2000.05)),
        submit_time=sometimes(at(end - 100), at(end - 5)),
        cpu_time=sometimes(0.0, 65.753, 7200.0),
        wall_time=sometimes(0.0, 5400.0, 61.5),
        processors=sometimes(1, 4, 64),
        gpus=sometimes(0, 2),
        memory=sometimes(0, 2**40),
        charge=sometimes(Decimal("0.000001"), Decimal("-2.5"), Decimal("999999999999.999999"), Decimal(300)),
        exit_code=sometimes(0, 3, -1),
        cluster=random.choice([None, None, "alpha"]),
        eligible_time=random.choice([None, at(end - 95)]),
        billing=sometimes(Decimal("0.5"), Decimal(64)),
        energy=sometimes(0, 7_000_001),
    )
