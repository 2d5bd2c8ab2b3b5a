"""What keeps a person forgotten in logs that name them otherwise, and a table for the health check to write to."""

import hmac
import json

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text, text

revision = "0005"
down_revision = "0004"

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("erasures", "renamings"):
        op.add_column("site", Column(name, BigInteger, nullable=False, server_default="0"))
    op.create_table("write_probe", Column("data", LargeBinary, nullable=False))
    op.create_table(
        "forgotten_words",
        *(Column(name, TEXT, primary_key=True) for name in ("digest", "alias")),
        Column("length", BigInteger, nullable=False),
    )
    runs = op.create_table(
        "forgotten_runs",
        *(Column(name, TEXT, primary_key=True) for name in ("job", "digest")),
        *(Column(name, TEXT, nullable=False) for name in ("alias", "source")),
        *(Column(name, TEXT) for name in ("cluster", "login")),
        *(Column(name, BigInteger) for name in ("start_time", "end_time")),
    )
    op.bulk_insert(runs, _runs_forgotten_already())


def _runs_forgotten_already() -> list[dict[str, object]]:
    connection = op.get_bind()
    key = hmac.digest(bytes.fromhex(connection.scalar(text("SELECT secret FROM site"))), b"forgotten", "sha256")
    aliases = set(connection.scalars(text("SELECT alias FROM forgotten")))
    if not aliases:
        return []

    def digest(value: str) -> str:
        return hmac.digest(key, value.encode(), "sha256").hex()

    finished = "SELECT job_id, source, user_name, start_time, end_time FROM history"
    found = [
        *connection.execute(text(f"{finished} WHERE user_name IN (SELECT alias FROM forgotten)")).mappings(),
        *map(json.loads, connection.scalars(text("SELECT start FROM open_runs"))),
    ]
    return [
        {
            "job": digest(run["job_id"]),
            "digest": digest(repr(dict(run))),
            "alias": run["user_name"],
            "source": digest(run["source"].casefold()),
            "start_time": run.get("start_time"),
            "end_time": run.get("end_time"),
        }
        for run in found
        if run.get("user_name") in aliases
    ]
