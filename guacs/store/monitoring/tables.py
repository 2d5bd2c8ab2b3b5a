"""The tables of samples and executions."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Table, Text

from guacs.store.tables import TEXT, metadata

# Ten minutes of one host, or of one job on it. `job_id` is empty for the whole node, and `source` where not known.
sample_blocks = Table(
    "sample_blocks",
    metadata,
    Column("node", TEXT, primary_key=True),  # the host's name up to its first dot
    Column("job_id", TEXT, primary_key=True),
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    Column("host", TEXT, primary_key=True),
    Column("source", TEXT, primary_key=True),
    Column("thinned", Boolean, nullable=False),
    Column("skew", BigInteger),
    Column("data", LargeBinary, nullable=False),
    Index("sample_blocks_age", "thinned", "start"),
)

# When each host reported on each UTC day, as a JSON list of starts and ends
host_days = Table(
    "host_days",
    metadata,
    Column("day", BigInteger, primary_key=True, autoincrement=False),
    Column("host", TEXT, primary_key=True),
    Column("spans", Text, nullable=False),
    Column("skew", BigInteger),
)

# A row with an empty `execution_id` holds the allocation's own parameters. One with an `owner` came from a caller
# under row rules, and counts only for a run of that UserName.
executions = Table(
    "executions",
    metadata,
    Column("job_id", TEXT, primary_key=True),
    Column("source", TEXT, primary_key=True),
    Column("start_time", BigInteger, primary_key=True, autoincrement=False),
    Column("execution_id", TEXT, primary_key=True),
    Column("owner", TEXT, primary_key=True),
    Column("application", TEXT),
    Column("arguments", Text),
    Column("end_time", BigInteger),
    Column("exit_code", BigInteger),
    Column("exec_host", Text),
    Column("processors", BigInteger),
    Column("cpu_time", BigInteger),
    Column("resident_memory", BigInteger),
    Column("parameters", Text),
    Column("cluster", TEXT, primary_key=True),  # empty where not known
)
