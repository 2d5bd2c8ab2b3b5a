"""sacct's values once a screen, pandas or a spreadsheet has had them, put back as `--parsable2` spells them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

from guacs.protocol.errors import InvalidValue, quoted
from guacs.tabular.parsed import date_order, parse_typed_time, plain_number
from publishers.formats.slurm.sacct_columns import Columns, Row
from publishers.formats.slurm.sacct_readings import FREE_TEXT, JOB_ID, STEP
from publishers.formats.slurm.terms import STATES

_TIME = r"(?:\d{4}-\d\d-\d\dT[\d:]{8}|\d{9,10}|Unknown|None|)"
_STATE = r"[A-Z][A-Z_]++\+?(?: by \d+)?"
_TIMES = ("submit", "eligible", "start", "end")
_DURATIONS = ("elapsed", "suspended", "total_cpu", "core_time", "limit")
_COUNTS = ("cpus", "nodes", "tasks", "limit_minutes")
_PLAIN = {
    "job_id": JOB_ID + STEP,
    "state": _STATE,
    **dict.fromkeys(_TIMES, _TIME),
    **dict.fromkeys(_DURATIONS, r"(?:[\d:.-]++(?<=\d)|UNLIMITED|INVALID|Partition_Limit|)"),
    **dict.fromkeys(_COUNTS, r"(?:\d++(?:(?:\.\d+)?[KM])?|UNLIMITED|INVALID|Partition_Limit|)"),
    **dict.fromkeys(("requested_gres", "allocated_gres"), r'[^\s"=]*+'),
    "exit_code": r"(?:\d++:\d++|)",
    "node_list": r'(?:[^\s"]*+|None assigned)',
}
_IS_PLAIN = {name: re.compile(pattern, re.ASCII).fullmatch for name, pattern in _PLAIN.items()}
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n"}
_DAYS = re.compile(r"(\d+) days?,? \+?(\d+:\d\d:\d\d(?:\.\d+)?)")
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,20})?(?:[eE][+-]?\d{1,2})?")
_DASHES = re.compile(r"-+(?: -+)+ *")
# A job cannot be billed without these, so one that is cut short is refused. Any other is taken as unknown.
_NEEDED_WHOLE = ("jobid", "jobidraw", "user", "account", "cluster", "alloccpus", "ncpus", "start", "end")


class BadValue(InvalidValue):
    """The line is a row, but one of its values cannot be read."""


def plain_test(columns: Columns) -> Callable[[Row], object]:
    """Whether a row's cells are all as sacct writes them. One regular expression, as every row comes here."""
    cells = [
        _PLAIN.get(name, r'[^\s"]*+') if title else "" for name, title in zip(Row._fields, columns.has, strict=True)
    ]
    fits = re.compile("\n".join(cells[:-2]), re.ASCII).fullmatch
    return lambda row: fits("\n".join(row[:-2]))


def unquoted(text: str, separator: str) -> list[str] | None:
    """The cells of a row of CSV, if it is one."""
    try:
        (cells,) = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    except (csv.Error, ValueError):
        return None
    return cells


def normalised(row: Row, columns: Columns, dates: str | None) -> Row | None:
    """None if it has no job id and state, and so is no row. `dates` is the order of day and month, where known."""
    cells = dict(zip(Row._fields[:-2], (unicodedata.normalize("NFKC", cell).strip() for cell in row), strict=False))
    if not _IS_PLAIN["job_id"](cells["job_id"]):
        cells["job_id"] = _whole(cells["job_id"])
    cells["state"] = cells["state"].upper().replace(" BY ", " by ")
    if not (_IS_PLAIN["job_id"](cells["job_id"]) and _IS_PLAIN["state"](cells["state"])):
        return None
    dates = dates or order_of_dates([cells[name] for name in _TIMES])
    for name, text in cells.items():
        if name in _IS_PLAIN and name != "node_list" and "gres" not in name and not _IS_PLAIN[name](text):
            try:
                cells[name] = "" if text.lower() in _NO_VALUE else _normalised(name, text, dates)
            except InvalidValue as error:
                if "." in cells["job_id"]:
                    continue  # the step's memory still counts for its job
                raise BadValue(f"{quoted(text)} in the column {getattr(columns.has, name)} {error}") from None
    return Row(**cells, name=row.name, command=row.command)


def _normalised(name: str, text: str, dates: str | None) -> str:
    if name in _TIMES:
        if text == "0":
            return ""
        if ":" not in text and not re.fullmatch(r"\d{5}[\d.,T]*", text):
            parse_typed_time(text, dates)
            raise InvalidValue("has no time of day; format the column to show seconds, and save again")
        return parse_typed_time(text, dates).isoformat()
    if name in _DURATIONS and (days := _DAYS.fullmatch(text)):
        return f"{days[1]}-{days[2]}"
    if name == "exit_code":  # which a spreadsheet takes for a time of day
        code = re.fullmatch(r"(\d{1,3}):(\d{1,3})(?::00)?", text)
        return f"{int(code[1])}:{int(code[2])}" if code else ""
    if not _IS_PLAIN[name](number := _whole(text)):
        raise InvalidValue("is not a whole number" if name in _COUNTS else "is neither HH:MM:SS nor seconds")
    return number


def _whole(text: str) -> str:
    number = plain_number(text) if text[:1].isdecimal() and len(text) < 50 else text
    return str(int(Decimal(number))) if _NUMBER.fullmatch(number) and Decimal(number) == int(Decimal(number)) else text


def order_of_dates(cells: list[str]) -> str | None:
    shown = {date_order(cell.strip(' "')) for cell in cells} - {None}
    return shown.pop() if len(shown) == 1 else None


def is_dashes(line: str) -> bool:
    return bool(_DASHES.fullmatch(line.strip()))


def screen_cells(text: str, dashes: str) -> list[str] | None:
    """The cells under each run of dashes. Slurm pads to a width in bytes, and a terminal's copy to one in letters."""
    spans = [run.span() for run in re.finditer("-+", dashes)]
    for line in (text.encode().decode("latin-1"), text):
        if all(not line[end : end + 1].strip(" ") for _, end in spans) and not line[spans[-1][1] :].strip():
            cells = [line[start:end] for start, end in spans]
            return cells if line is text else [cell.encode("latin-1").decode(errors="replace") for cell in cells]
    return None


def uncut(cells: list[str], columns: Columns, warn: Callable[[str], None]) -> list[str]:
    """A value that was too wide for its column ends in a plus."""
    whole = [cell.strip() for cell in cells]
    is_step = "." in columns.row(whole).job_id
    for place, (title, cell) in enumerate(zip(columns.titles, cells, strict=True)):
        if not cell.endswith("+") or title in FREE_TEXT or title not in columns.has:
            continue
        advice = f"run sacct with --parsable2, or widen the column, as in --format={title}%40"
        if title == "state":
            states = [state for state in STATES if state.startswith(cell[:-1].partition(" ")[0])]
            if len(states) == 1:
                whole[place] = states[0]
        elif title.startswith("jobid") and (is_step or "_[" in cell):
            whole[place] = cell[:-1] + "x" * cell.endswith(".+") if is_step else cell.partition("_[")[0]
        elif is_step:
            whole[place] = ""
        elif title in _NEEDED_WHOLE or _is_only_source(title, columns.has):
            raise BadValue(f"{title} {quoted(cell)} is cut short; {advice}")
        else:
            whole[place] = ""
            warn(f"some values of {title} are cut short, and were left out; {advice}")
    return whole


def _is_only_source(title: str, has: Row) -> bool:
    others = {"group": has.account, "alloctres": has.cpus or has.core_time, "elapsed": has.start and has.end}
    return title in others and not others[title]
