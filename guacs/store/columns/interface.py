"""All that the service knows of the columnar copy, whichever engine holds it."""

from collections.abc import Callable
from typing import IO, Protocol, TypeVar

from sqlalchemy import BigInteger, Column, Connection, MetaData, Table, Text, column

from guacs.protocol.record import FIELDS
from guacs.store.plans.scope import Scope

Answer = TypeVar("Answer")

# The starts of open runs. `reported` is when the latest JobCurrentStatus came.
open_runs = Table(
    "open_runs",
    MetaData(),
    *(Column(field.attribute, Text() if field.kind.is_text else BigInteger()) for field in FIELDS),
    Column("reported", BigInteger),
)

# A column of the copy's history: no view puts the run's start before it. It lets a period skip the runs of later years.
earliest = column("earliest", BigInteger)


class Columns(Protocol):
    """It has `open_runs`, and `history` with `earliest` and the id and fields of `guacs.store.tables.history`."""

    def ask(self, question: Callable[[Connection], Answer], *, with_open_runs: bool = False) -> Answer:
        """The connection sees one moment, after every write that was committed before this call.

        The question may be put twice. ServiceUnavailable says that the copy could not catch up in time.
        """

    def parquet(self, scope: Scope, newest_first: bool, limit: int | None) -> tuple[IO[bytes], int]:
        """The runs as an open file that has no name, and how many they are. It is of one moment, as with `ask`."""

    def follow(self) -> bool:
        """Take one step along the change log. Returns whether that reached its end."""

    def close(self) -> None: ...
