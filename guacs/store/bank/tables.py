"""The bank's tables. Amounts are millionths, and times are seconds since 1970."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Table

from guacs.store.tables import ID, TEXT, metadata

# Append-only. `what` and `why` are for people; the tables below have the figures.
entries = Table(
    "bank_entries",
    metadata,
    Column("id", ID, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("who", TEXT, nullable=False),
    Column("kind", TEXT, nullable=False),
    Column("project", TEXT),
    Column("what", TEXT, nullable=False),
    Column("why", TEXT),
)

grants = Table(
    "bank_grants",
    metadata,
    Column("entry", BigInteger, primary_key=True, autoincrement=False),
    Column("project", TEXT, nullable=False),
    Column("measure", TEXT, nullable=False),
    Column("amount", BigInteger, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Column("withdrawn", BigInteger),  # by this entry
)


def _amounts() -> list[Column[str]]:
    """Whole numbers as text, since their sums can pass 64 bits. Usage is in core- and GPU-milliseconds."""
    return [Column(name, TEXT, nullable=False) for name in ("cores", "gpus", "charge")]


# What retention removed of the usage of projects that had grants
expired_usage = Table(
    "bank_expired_usage",
    metadata,
    *(Column(name, TEXT, nullable=False) for name in ("project", "source")),
    *(Column(name, BigInteger, nullable=False) for name in ("since", "until", "last_end")),
    *_amounts(),
)

# Closed months, and the one being closed. A change to usage within them is noted in `pending`.
months = Table(
    "bank_months",
    metadata,
    Column("month", TEXT, primary_key=True),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Column("zone", TEXT, nullable=False),
    Column("currency", TEXT),
    Column("attempt", TEXT, nullable=False),  # tells two closings of one month apart
    Column("closed", BigInteger),
    Column("expired", BigInteger),  # the latest EndTime that retention removed while this was the last closed month
)

# Late changes, refunds and adjustments that no closed month has yet
pending = Table(
    "bank_pending",
    metadata,
    Column("id", ID, primary_key=True),
    *(Column(name, TEXT) for name in ("project", "user_name")),
    *(Column(name, TEXT, nullable=False) for name in ("kind", "for_month")),
    Column("entry", BigInteger),
    *_amounts(),
)

# The statements of closed months. `charge` is exact, and `amount` is what was billed.
lines = Table(
    "bank_lines",
    metadata,
    Column("month", TEXT, primary_key=True),
    Column("place", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, TEXT) for name in ("project", "user_name")),
    *(Column(name, TEXT, nullable=False) for name in ("kind", "for_month")),
    Column("entry", BigInteger),
    *_amounts(),
    Column("amount", TEXT, nullable=False),
)

# What rounding has left over, up to the end of the last closed month
carries = Table(
    "bank_carries",
    metadata,
    *(Column(name, TEXT) for name in ("project", "user_name")),
    Column("charge", BigInteger, nullable=False),
)

# `run_id` is the refunded run's id in the history, and NULL while it is deleted. `record` finds it again.
refunds = Table(
    "bank_refunds",
    metadata,
    Column("entry", BigInteger, primary_key=True, autoincrement=False),
    Column("run_id", BigInteger),
    Column("job_id", TEXT, nullable=False),
    Column("end_time", BigInteger, nullable=False),
    Column("record", TEXT, nullable=False),
    Column("zone", TEXT, nullable=False),
    Column("alone", Boolean, nullable=False),  # the job had no other run
    Index("bank_refunds_job", "job_id"),
)
