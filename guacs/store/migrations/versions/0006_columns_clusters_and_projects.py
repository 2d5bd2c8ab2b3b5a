"""Sums come from the columnar copy, so the roll-ups go. Clusters' sizes and projects come."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0006"
down_revision = "0005"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("daily_totals", "clock_totals", "monthly_usage", "daily_usage", "monthly_hosts", "daily_hosts"):
        op.drop_table(name)
    # Older SQLite cannot drop a column, and so makes the table again.
    with op.batch_alter_table("site") as site:
        site.drop_column("rollup_zone")
        site.add_column(Column("oldest_copy", BigInteger, nullable=False, server_default="0"))
    op.create_index("history_source", "history", ["source", "end_time"])
    op.create_table(
        "rewrites",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("time", BigInteger, nullable=False),
        Column("run_ids", Text, nullable=False),
    )
    op.create_table(
        "installations",
        *(Column(name, TEXT, primary_key=True) for name in ("cluster", "since")),
        *(Column(name, BigInteger) for name in ("cores", "gpus")),
        *(Column(name, Text) for name in ("hepscore", "pue", "carbon")),
    )
    op.create_table("projects", Column("name", TEXT, primary_key=True), Column("unit", TEXT))
    op.create_table("project_leads", *(Column(name, TEXT, primary_key=True) for name in ("project", "login")))
