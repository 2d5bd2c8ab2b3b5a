"""A page of records is bounded by its text as well as by its rows, since one job may name thousands of hosts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Executable

from guacs.protocol.record import FIELDS

MAX_CHARACTERS = 4 << 20
_ROWS_PER_FETCH = 40
_LONG_FIELDS = [field.position for field in FIELDS if field.kind.longest > 10_000]


def characters_in(records: Iterable[Sequence[Any] | None], also: Sequence[int] = ()) -> int:
    """In the long fields of records, or of rows that begin as records do, and at the places `also` given."""
    places = (*_LONG_FIELDS, *also)
    return sum([len(text) for record in records if record for place in places if (text := record[place])])


def read_page(
    connection: Connection, statement: Executable, values: Mapping[str, Any] | None = None, also: Sequence[int] = ()
) -> tuple[list[Any], bool]:
    """The statement's rows, and whether they stop short because their text is too much."""
    rows: list[Any] = []
    characters = 0
    with connection.execute(statement, values, execution_options={"stream_results": True}) as result:
        while some := result.fetchmany(_ROWS_PER_FETCH):
            rows += some
            characters += characters_in(some, also)
            if characters > MAX_CHARACTERS:
                return rows, True
    return rows, False
