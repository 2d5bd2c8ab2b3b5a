"""Callers and the audit log."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "0002"
down_revision = "0001"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "callers",
        Column("name", TEXT, primary_key=True),
        Column("token_digest", TEXT),
        Column("login", TEXT),
        *(Column(name, Text, nullable=False) for name in ("roles", "notify", "subjects", "networks")),
    )
    op.bulk_insert(op.create_table("callers_edition", Column("edition", TEXT, primary_key=True)), [{"edition": "0"}])
    op.create_table(
        "audit",
        Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in ("time", "records")),
        *(Column(name, TEXT, nullable=False) for name in ("caller", "operation", "request", "fields")),
        *(Column(name, TEXT) for name in ("address", "refusal")),
    )
    op.create_index("audit_time", "audit", ["time"])
