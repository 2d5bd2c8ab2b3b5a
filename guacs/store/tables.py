"""The tables of usage records and their delivery. Times are seconds since 1970, so both databases treat them alike."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text
from sqlalchemy.types import TypeEngine

from guacs.protocol.record import FIELDS

metadata = MetaData()

# Compared by code point, as XPath does
TEXT: TypeEngine[str] = Text().with_variant(Text(collation="C"), "postgresql")
# In SQLite only INTEGER makes a key the row's own id
ID: TypeEngine[int] = BigInteger().with_variant(Integer(), "sqlite")

# One row. Writers lock it, so changes commit in the order of their ids.
site = Table(
    "site",
    metadata,
    Column("resource_id", TEXT, primary_key=True),
    Column("secret", TEXT, nullable=False),
    Column("last_change", BigInteger, nullable=False),
    Column("restored", BigInteger, nullable=False),  # where the changes resumed after the latest restore
    Column("rollup_zone", TEXT, nullable=False),
    Column("erasures", BigInteger, nullable=False),  # how often stored runs were anonymised
    Column("renamings", BigInteger, nullable=False),  # and how often that changed a JobId or Cluster
)

# A run's id is that of the change that added it. Durations are milliseconds and Charge is millionths.
history = Table(
    "history",
    metadata,
    Column("id", ID, primary_key=True, autoincrement=False),
    *(Column(field.attribute, TEXT if field.kind.is_text else BigInteger()) for field in FIELDS),
    Column("priced", Boolean, nullable=False),  # Charge came from a tariff, not from the log
    Column("log_zone", TEXT),  # in which a publisher read the run's log
    Column("closed_by_hand", Boolean),
    Index(
        "history_identity",
        "job_id",
        "end_time",
        "source",
        text("coalesce(cluster, '')"),
        text("coalesce(start_time, 0)"),
        unique=True,
    ),
    Index("history_order", "end_time", "job_id"),
    Index("history_user", "user_name", "end_time"),
)

# Starts and progress are kept apart, because only the start feeds the history.
open_runs = Table(
    "open_runs",
    metadata,
    Column("job_id", TEXT, primary_key=True),
    Column("source", TEXT, primary_key=True),
    Column("start", Text, nullable=False),
    Column("progress", Text),
    Column("updated", BigInteger, nullable=False),
    Column("cluster", TEXT, primary_key=True),  # empty where not known
)

# An addition has no `new` while the history row of the same id still holds that value.
changes = Table(
    "changes",
    metadata,
    Column("id", ID, primary_key=True, autoincrement=False),
    Column("topic", TEXT, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("notify", Boolean, nullable=False),
    Column("new", Text),
    Column("old", Text),
)

source_writers = Table(
    "source_writers",
    metadata,
    Column("source", TEXT, primary_key=True),
    Column("caller", TEXT, primary_key=True),
)

# Digests of the names that `guacs forget` removed, and what stands for them
forgotten = Table(
    "forgotten",
    metadata,
    Column("digest", TEXT, primary_key=True),
    Column("alias", TEXT, nullable=False),
    Column("until", BigInteger, nullable=False),
)

# Digests, in lower case, by which those names are found inside other text
forgotten_words = Table(
    "forgotten_words",
    metadata,
    Column("digest", TEXT, primary_key=True),
    Column("alias", TEXT, primary_key=True),
    Column("length", BigInteger, nullable=False),
)

# Their runs, for logs that name the person otherwise or not at all. Every text but the alias is a digest.
forgotten_runs = Table(
    "forgotten_runs",
    metadata,
    Column("job", TEXT, primary_key=True),
    Column("digest", TEXT, primary_key=True),
    Column("alias", TEXT, nullable=False),
    Column("source", TEXT, nullable=False),
    Column("cluster", TEXT),
    Column("login", TEXT),
    Column("start_time", BigInteger),
    Column("end_time", BigInteger),
)

# Empty, but for a moment during a health check
write_probe = Table("write_probe", metadata, Column("data", LargeBinary, nullable=False))

capacities = Table(
    "capacities",
    metadata,
    Column("host", TEXT, primary_key=True),
    Column("cores", BigInteger, nullable=False),
    Column("memory", BigInteger, nullable=False),
    Column("total_cores", BigInteger),
    Column("total_memory", BigInteger),
    Column("time", BigInteger, nullable=False),
)

pull_points = Table(
    "pull_points",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("owner", TEXT, nullable=False),
    Column("created", BigInteger, nullable=False),
)

subscriptions = Table(
    "subscriptions",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("owner", TEXT, nullable=False),
    Column("pull_point", TEXT),
    Column("terms", Text, nullable=False),
    Column("expires", Double),
    Column("paused", Boolean, nullable=False),
    Column("cursor", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("after_gap", Boolean, nullable=False),
    Column("offered_cursor", BigInteger),
    Column("offered_sequence", BigInteger),
)

TALLIES = (
    "jobs",
    "completed",
    "failed",
    "aborted",
    "core_ms",
    "core_runs",
    "cpu_ms",
    "cpu_runs",
    "gpu_ms",
    "gpu_runs",
    # In two parts, so that no real total overflows
    "charge_units",
    "charge_millionths",
    "charge_runs",
    "wall_ms",
    "wall_runs",
    "wait_ms",
    "wait_runs",
    "measured_cpu_ms",
    "measured_core_ms",
    "measured_runs",
)


def _rollup(name: str, *keys: str) -> Table:
    """`period` is local time as YYYYMMDDHH, with 0 in the digits that the roll-up does not tell apart."""
    return Table(
        name,
        metadata,
        Column("period", BigInteger, primary_key=True, autoincrement=False),
        Column("digest", BigInteger, primary_key=True, autoincrement=False),  # of the keys, which may be long or NULL
        *(Column(key, TEXT) for key in keys),
        *(Column(tally, BigInteger, nullable=False) for tally in TALLIES),
        sqlite_with_rowid=False,
    )


_WHO = ("source", "user_name", "grid_id", "project_name", "queue")
daily_totals = _rollup("daily_totals", "source")
clock_totals = _rollup("clock_totals", "source")
monthly_usage = _rollup("monthly_usage", *_WHO)
daily_usage = _rollup("daily_usage", *_WHO)
monthly_hosts = _rollup("monthly_hosts", "source", "host")
daily_hosts = _rollup("daily_hosts", "source", "host")
