"""The bank's tables. Amounts are millionths, and times are seconds since 1970."""

from sqlalchemy import BigInteger, Column, Table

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
)
