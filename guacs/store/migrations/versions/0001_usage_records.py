"""Usage records, their roll-ups, the change log and subscriptions."""

import secrets
import uuid
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "0001"
down_revision = None

TEXT = Text().with_variant(Text(collation="C"), "postgresql")
ID = BigInteger().with_variant(Integer(), "sqlite")


def _keys(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name in names.split()]


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names.split()]


def upgrade() -> None:
    site = op.create_table(
        "site",
        *_keys(TEXT, "resource_id"),
        *_required(TEXT, "secret"),
        *_required(BigInteger, "last_change restored"),
        *_required(TEXT, "rollup_zone"),
    )
    identity = {"resource_id": uuid.uuid4().urn, "secret": secrets.token_hex(32)}
    op.bulk_insert(site, [{**identity, "last_change": 0, "restored": 0, "rollup_zone": "UTC"}])
    _create_history()
    _create_rollups()
    _create_delivery()
    op.create_table("source_writers", *_keys(TEXT, "source caller"))
    op.create_table("forgotten", *_keys(TEXT, "digest"), *_required(TEXT, "alias"), *_required(BigInteger, "until"))
    op.create_table(
        "capacities",
        *_keys(TEXT, "host"),
        *_required(BigInteger, "cores memory"),
        *_optional(BigInteger, "total_cores total_memory"),
        *_required(BigInteger, "time"),
    )


def _create_history() -> None:
    op.create_table(
        "history",
        *_keys(ID, "id"),
        *_optional(TEXT, "job_id job_name user_name grid_id project_name queue from_host exec_host"),
        *_optional(
            BigInteger, "start_time end_time cpu_time wall_time processors num_nodes memory disk network charge"
        ),
        *_optional(TEXT, "status source"),
        *_optional(BigInteger, "submit_time requested_time requested_memory resident_memory gpus exit_code"),
        *_optional(TEXT, "command end_reason"),
        *_required(Boolean, "priced"),
    )
    op.create_index("history_identity", "history", ["job_id", "source", "end_time"], unique=True)
    op.create_index("history_order", "history", ["end_time", "job_id"])
    op.create_index("history_user", "history", ["user_name", "end_time"])
    op.create_table(
        "open_runs",
        *_keys(TEXT, "job_id source"),
        *_required(Text, "start"),
        *_optional(Text, "progress"),
        *_required(BigInteger, "updated"),
    )


def _create_rollups() -> None:
    tallies = (
        "jobs completed failed aborted core_ms core_runs cpu_ms cpu_runs gpu_ms gpu_runs charge_units charge_millionths"
        " charge_runs wall_ms wall_runs wait_ms wait_runs measured_cpu_ms measured_core_ms measured_runs"
    )
    for names, keys in (
        (("daily_totals", "clock_totals"), "source"),
        (("monthly_usage", "daily_usage"), "source user_name grid_id project_name queue"),
        (("monthly_hosts", "daily_hosts"), "source host"),
    ):
        for name in names:
            columns = [*_keys(BigInteger, "period digest"), *_optional(TEXT, keys), *_required(BigInteger, tallies)]
            op.create_table(name, *columns, sqlite_with_rowid=False)


def _create_delivery() -> None:
    op.create_table(
        "changes",
        *_keys(ID, "id"),
        *_required(TEXT, "topic"),
        *_required(BigInteger, "time"),
        *_required(Boolean, "notify"),
        *_optional(Text, "new old"),
    )
    op.create_table("pull_points", *_keys(TEXT, "id"), *_required(TEXT, "owner"), *_required(BigInteger, "created"))
    op.create_table(
        "subscriptions",
        *_keys(TEXT, "id"),
        *_required(TEXT, "owner"),
        *_optional(TEXT, "pull_point"),
        *_required(Text, "terms"),
        *_optional(Double, "expires"),
        *_required(Boolean, "paused"),
        *_required(BigInteger, "cursor sequence"),
        *_required(Boolean, "after_gap"),
        *_optional(BigInteger, "offered_cursor offered_sequence"),
    )
