"""Samples and executions."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, Text

revision = "0003"
down_revision = "0002"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "sample_blocks",
        *(Column(name, TEXT, primary_key=True) for name in ("node", "job_id")),
        Column("start", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, TEXT, primary_key=True) for name in ("host", "source")),
        Column("thinned", Boolean, nullable=False),
        Column("skew", BigInteger),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_index("sample_blocks_age", "sample_blocks", ["thinned", "start"])
    op.create_table(
        "host_days",
        Column("day", BigInteger, primary_key=True, autoincrement=False),
        Column("host", TEXT, primary_key=True),
        Column("spans", Text, nullable=False),
        Column("skew", BigInteger),
    )
    op.create_table(
        "executions",
        *(Column(name, TEXT, primary_key=True) for name in ("job_id", "source")),
        Column("start_time", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, TEXT, primary_key=True) for name in ("execution_id", "owner")),
        Column("application", TEXT),
        *(Column(name, Text) for name in ("arguments", "exec_host", "parameters")),
        *(Column(name, BigInteger) for name in ("end_time", "exit_code", "processors", "cpu_time", "resident_memory")),
    )
