"""Eight more fields of the record."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0004"
down_revision = "0003"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("cluster", "qos", "gpu_model", "vo", "fqan"):
        op.add_column("history", Column(name, TEXT))
    for name in ("eligible_time", "billing", "energy"):
        op.add_column("history", Column(name, BigInteger))
