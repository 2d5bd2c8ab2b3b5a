"""The bank."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, Text

revision = "0007"
down_revision = "0006"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")
ID = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "bank_entries",
        Column("id", ID, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("who", TEXT, nullable=False),
        Column("kind", TEXT, nullable=False),
        Column("project", TEXT),
        Column("what", TEXT, nullable=False),
        Column("why", TEXT),
    )
    op.create_table(
        "bank_grants",
        Column("entry", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, TEXT, nullable=False) for name in ("project", "measure")),
        *(Column(name, BigInteger, nullable=False) for name in ("amount", "since", "until")),
        Column("withdrawn", BigInteger),
    )
    op.create_table(
        "bank_expired_usage",
        *(Column(name, TEXT, nullable=False) for name in ("project", "source")),
        *(Column(name, BigInteger, nullable=False) for name in ("since", "until", "last_end")),
        *(Column(name, TEXT, nullable=False) for name in ("cores", "gpus", "charge")),
    )
    op.create_table(
        "bank_months",
        Column("month", TEXT, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in ("since", "until")),
        Column("zone", TEXT, nullable=False),
        Column("currency", TEXT),
        Column("attempt", TEXT, nullable=False),
        *(Column(name, BigInteger) for name in ("closed", "expired")),
    )
    op.create_table("bank_pending", Column("id", ID, primary_key=True), *_line())
    op.create_table(
        "bank_lines",
        Column("month", TEXT, primary_key=True),
        Column("place", BigInteger, primary_key=True, autoincrement=False),
        *_line(),
        Column("amount", TEXT, nullable=False),
    )
    op.create_table(
        "bank_carries",
        *(Column(name, TEXT) for name in ("project", "user_name")),
        Column("charge", BigInteger, nullable=False),
    )
    op.create_table(
        "bank_refunds",
        Column("entry", BigInteger, primary_key=True, autoincrement=False),
        Column("run_id", BigInteger),
        Column("job_id", TEXT, nullable=False),
        Column("end_time", BigInteger, nullable=False),
        *(Column(name, TEXT, nullable=False) for name in ("record", "zone")),
        Column("alone", Boolean, nullable=False),
    )
    op.create_index("bank_refunds_job", "bank_refunds", ["job_id"])


def _line() -> list[Column[Any]]:
    return [
        *(Column(name, TEXT) for name in ("project", "user_name")),
        *(Column(name, TEXT, nullable=False) for name in ("kind", "for_month")),
        Column("entry", BigInteger),
        *(Column(name, TEXT, nullable=False) for name in ("cores", "gpus", "charge")),
    ]
