"""Eight more fields of the record, of which Cluster is part of a run's identity."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, inspect, text

revision = "0004"
down_revision = "0003"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("cluster", "qos", "gpu_model", "vo", "fqan"):
        op.add_column("history", Column(name, TEXT))
    for name in ("eligible_time", "billing", "energy"):
        op.add_column("history", Column(name, BigInteger))
    op.add_column("history", Column("log_zone", TEXT))
    op.add_column("history", Column("closed_by_hand", Boolean))
    op.drop_index("history_identity", "history")
    unknown_as_equal = text("coalesce(cluster, '')"), text("coalesce(start_time, 0)")
    op.create_index("history_identity", "history", ["job_id", "end_time", "source", *unknown_as_equal], unique=True)
    for table in ("open_runs", "executions"):
        _add_cluster_to_key(table)


def _add_cluster_to_key(table: str) -> None:
    key = inspect(op.get_bind()).get_pk_constraint(table)
    op.add_column(table, Column("cluster", TEXT, nullable=False, server_default=""))
    with op.batch_alter_table(table, naming_convention={"pk": "%(table_name)s_pkey"}) as altered:
        altered.drop_constraint(key["name"] or f"{table}_pkey", type_="primary")
        altered.create_primary_key(f"{table}_pkey", [*key["constrained_columns"], "cluster"])
