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
    Column("erasures", BigInteger, nullable=False),  # how often stored runs were anonymised
    Column("renamings", BigInteger, nullable=False),  # and how often that changed a JobId or Cluster
    Column("oldest_copy", BigInteger, nullable=False),  # a columnar copy from before this change cannot catch up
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
    Index("history_source", "source", "end_time"),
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

# The part of the change log that only columnar copies read: which stored runs a change corrected or removed
rewrites = Table(
    "rewrites",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),
    Column("run_ids", Text, nullable=False),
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

# `since` is an ISO date, or empty for always. Decimals are text, so they stay as they were typed.
installations = Table(
    "installations",
    metadata,
    *(Column(name, TEXT, primary_key=True) for name in ("cluster", "since")),
    *(Column(name, BigInteger) for name in ("cores", "gpus")),
    *(Column(name, Text) for name in ("hepscore", "pue", "carbon")),
)

projects = Table("projects", metadata, Column("name", TEXT, primary_key=True), Column("unit", TEXT))
project_leads = Table(
    "project_leads", metadata, *(Column(name, TEXT, primary_key=True) for name in ("project", "login"))
)
