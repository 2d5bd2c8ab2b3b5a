"""Our own CSV, as `--to csv` writes it or as a spreadsheet saves it again.

JobId,UserName,StartTime,EndTime,WallTime,Processors,Status
41,alice,2026-03-10T12:00:00Z,2026-03-10T13:00:00Z,3600,4,completed
"""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import ClassVar

from guacs.protocol.csv_table import OpenQuote, TableReader
from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD
from guacs.protocol.record_csv import record_of_row
from publishers.formats.base import Events, Format, Lines, LogFile, Unfinished, UnreadableFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import ended, started

_REQUIRED = ("JobId", "EndTime")


class Csv(Format):
    scheduler = "csv"
    choices: ClassVar[Mapping[str, Sequence[str]]] = {
        "dates": ("day-first", "month-first"),
        "decimal": ("point", "comma"),
        "times": ("utc", "local"),
    }

    def __init__(self) -> None:
        super().__init__()
        self._reader: TableReader | None = None

    @Lines(
        files=("*.csv", "*.tsv", "*.CSV"),
        looks_like=r"(?i)\b(job|end)[ _-]?(id|time)\b\W*[,;\t|]|[,;\t|]\W*job[ _-]?id\b",
        saved_by_people=True,
    )
    def table(self, line: str, file: LogFile) -> Events:
        reader = self._reader_of(file)
        try:
            row = reader.row(line)
        except OpenQuote:
            raise Unfinished from None
        if row is None:
            return None
        record = record_of_row(row, file.zone if self.options.get("times") == "local" else UTC)
        if row.saw_time_without_zone and "times" not in self.options and file.zone.utcoffset(file.modified):
            self.warn("times with no zone were read as UTC; if they are in --timezone, add --option times=local")
        if record.status:
            return ended(record)
        if record.start_time and not record.end_time and "Status" in reader.columns:
            return started(record)
        if record.exit_code is None:
            self.warn("rows that have neither Status nor ExitCode count as completed")
        return ended(record._replace(status="failed" if record.exit_code else "completed"))

    renamed_table = under_any_name(
        table, r'(?i:(?=.*\bjob[ _-]?id\b)(?=.*\bend[ _-]?time\b))[\w "()-]+([,;\t|][\w "()-]*)+$'
    )

    def _reader_of(self, file: LogFile) -> TableReader:
        if self._reader and self._reader.state is file.state:
            return self._reader
        reader = TableReader(FIELD, _REQUIRED, file.state)
        if not file.state:
            try:
                reader.survey(file.head)
            except InvalidValue as error:
                raise UnreadableFile(str(error)) from None
            for message in reader.remarks():
                self.warn(f"{file.name}: {message}")
        reader.state.update({name: self.options[name] for name in ("dates", "decimal") if name in self.options})
        self._reader = reader
        return reader
