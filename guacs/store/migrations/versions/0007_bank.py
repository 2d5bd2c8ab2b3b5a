"""The bank."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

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
    )
