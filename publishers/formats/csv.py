"""Our own CSV, as `--to csv` writes it or as a spreadsheet saves it again.

JobId,UserName,StartTime,EndTime,WallTime,Processors,Status
41,alice,2026-03-10T12:00:00Z,2026-03-10T13:00:00Z,3600,4,completed
"""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import ClassVar

from guacs.protocol.record import UNRECORDED
from guacs.tabular.csv_table import BadHeader, NoHeader, OpenQuote, Skipped, TableReader
from guacs.tabular.record_csv import is_running, record_layout, run_of_row
from publishers.formats.base import Events, Format, Lines, LogFile, Unfinished, UnreadableFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import ended, started

_LAYOUT = record_layout(required=("JobId", "EndTime"))
_STATUS_OF_REASON = {
    **dict.fromkeys(("signal", "timeout", "memory", "node-failure"), "failed"),
    **dict.fromkeys(("cancelled", "requeued", "preempted"), "aborted"),
}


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
        # The last is UTF-16's mark, so that such a file is refused for what it is.
        looks_like=r"(?i)\b(job|end)[ _-]?(id|time)\b\W*[,;\t|]|[,;\t|]\W*job[ _-]?id\b|\A\ufffd\ufffd",
        saved_by_people=True,
        only_utf_8=True,
    )
    def table(self, line: str, file: LogFile) -> Events:
        try:
            row = self._reader_of(file).row(line)
        except OpenQuote:
            raise Unfinished from None
        except (NoHeader, BadHeader) as error:
            raise UnreadableFile(str(error)) from None
        if isinstance(row, Skipped):
            return None if row is Skipped.TOTAL else []
        record = run_of_row(row, file.zone if self.options.get("times") == "local" else UTC)
        if row.saw_time_without_zone and "times" not in self.options and file.zone.utcoffset(file.modified):
            self.warn("times with no zone were read as UTC; if they are in --timezone, add --option times=local")
        if (record.job_id or "").endswith(".0") and row.cells.get("Processors", "").endswith(".0"):
            self.warn("whole numbers end in .0 here; if the ids gained that too, take it off, as job 41.0 is not 41")
        if record.status:
            return ended(record)
        if is_running(record, row):
            if record.wall_time is not None:
                self.warn("rows with a WallTime but neither EndTime nor Status count as still running")
            return started(record)
        if record.end_reason in _STATUS_OF_REASON:
            return ended(record._replace(status=_STATUS_OF_REASON[record.end_reason]))
        if record.exit_code is None:
            self.warn("rows that have neither Status nor ExitCode are in no failure rate")
            record = record._replace(end_reason=record.end_reason or UNRECORDED)
        return ended(record._replace(status="failed" if record.exit_code else "completed"))

    renamed_table = under_any_name(
        table, r'(?i:(?=.*\bjob[ _-]?id\b)(?=.*\b(?:end|wall)[ _-]?time\b))[\w "()-]+([,;\t|][\w "()-]*)+$'
    )

    def _reader_of(self, file: LogFile) -> TableReader:
        if self._reader and self._reader.state is file.state:
            return self._reader
        reader = TableReader(_LAYOUT, lambda message: self.warn(f"{file.name}: {message}"), file.state)
        if not file.state:
            reader.survey(file.head)
        reader.state.update({name: self.options[name] for name in ("dates", "decimal") if name in self.options})
        self._reader = reader
        return reader
