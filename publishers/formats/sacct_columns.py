"""Which column of `sacct --parsable2` output is which, and a row's cells by name."""

import re
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue
from publishers.formats.base import Unfinished, UnreadableFile

# Output with no header is in the order that Open XDMoD asks for.
XDMOD_HEADER = (
    "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|Eligible|Start|End|Elapsed|ExitCode|State|"
    "NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|Timelimit|NodeList|JobName"
)
ADVICE = "run sacct with --parsable2 and a --format that has JobID, State, Start and End, such as --format=ALL"
_HEADER = re.compile(r"\s*[A-Za-z]\w*(\W+?)\w[\w\W]*")
_JOB_ID_TITLE = re.compile(r"\bJobID(Raw)?\b", re.IGNORECASE)
_FREE_TEXT = {"jobname", "submitline", "constraints", "comment", "admincomment", "systemcomment", "workdir", "extra"}
_SHAPES = {
    "jobid": re.compile(r"\d[\w\[\],%:+.-]*"),
    "state": re.compile(r"[A-Z_]+( by \d+)?"),
    "exitcode": re.compile(r"(\d+:\d+)?"),
    **dict.fromkeys(("submit", "start", "end"), re.compile(r"\d[\dT:-]{8,}|Unknown|None")),
}


class Row(NamedTuple):
    """The cells of a job or of a step. One that the output lacks is empty."""

    job_id: str
    name: str
    user: str
    account: str
    group: str
    partition: str
    cluster: str
    state: str
    exit_code: str
    submit: str
    start: str
    end: str
    elapsed: str
    limit: str
    limit_minutes: str
    cpus: str
    nodes: str
    node_list: str
    total_cpu: str
    resident: str
    virtual: str
    disk_read: str
    disk_write: str
    requested_memory: str
    requested_tres: str
    allocated_tres: str
    gres: str
    command: str


# The titles that each cell of a Row may come from, the best first
_TITLES = Row(
    job_id="jobid jobidraw",
    name="jobname",
    user="user uid",
    account="account",
    group="group",
    partition="partition",
    cluster="cluster",
    state="state",
    exit_code="exitcode",
    submit="submit",
    start="start",
    end="end",
    elapsed="elapsedraw elapsed",
    limit="timelimit",
    limit_minutes="timelimitraw",
    cpus="alloccpus ncpus",
    nodes="nnodes allocnodes",
    node_list="nodelist",
    total_cpu="totalcpu",
    resident="maxrss",
    virtual="maxvmsize",
    disk_read="maxdiskread",
    disk_write="maxdiskwrite",
    requested_memory="reqmem",
    requested_tres="reqtres",
    allocated_tres="alloctres",
    gres="allocgres reqgres",
    command="submitline",
)


def is_header(line: str) -> bool:
    """Output that is appended to one file repeats its header."""
    return not line[0].isdigit() and bool(_JOB_ID_TITLE.search(line)) and not re.search(r"\d:\d|\d{4}", line)


class Columns:
    def __init__(self, header: str) -> None:
        first_gap = _HEADER.fullmatch(header)
        self.separator = first_gap[1] if first_gap else "|"
        if self.separator.startswith(" "):
            raise UnreadableFile(f"this is sacct's layout for the screen, which cuts values short; {ADVICE}")
        self._titles = titles = [title.strip().lower() for title in header.split(self.separator)]
        if missing := [title for title in ("State", "End") if title.lower() not in titles]:
            raise UnreadableFile(f"the header has no {' and no '.join(missing)} column; {ADVICE}")
        places = [[titles.index(title) for title in wanted.split() if title in titles] for wanted in _TITLES]
        self._pick = itemgetter(*[found[0] if found else len(titles) for found in places])
        self.ends_with_name = titles[-1] == "jobname"
        self.has_step_usage = any(
            t in titles for t in ("totalcpu", "maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite")
        )

    def row(self, line: str) -> Row:
        cells = line.split(self.separator)
        if len(cells) != len(self._titles):
            cells = self._mended(line, cells)
        cells.append("")
        return Row._make(self._pick(cells))

    def _mended(self, line: str, cells: list[str]) -> list[str]:
        """sacct escapes nothing, so a separator or a newline in free text changes the number of cells."""
        titles = self._titles
        spare = len(cells) - len(titles)
        # The name is the likeliest to hold a separator, and the command that was submitted may then repeat it.
        free = [place for place, title in enumerate(titles) if title in _FREE_TEXT]
        free.sort(key=lambda place: (titles[place] != "jobname", titles[place] != "submitline"))
        if spare < 0 and len(cells) > 1 and any(place < len(cells) for place in free):
            raise Unfinished
        if any(self._is_row(later.split(self.separator)) for later in line.split("\n")[1:]):
            raise Unfinished  # a row of its own, so that the one before it will be rejected as cut short
        shares = [{place: spare} for place in free]
        shares += [{free[0]: few, place: spare - few} for place in free[1:] for few in range(1, min(spare, 20))]
        for share in shares if spare > 0 else ():
            joined = cells.copy()
            for place, count in sorted(share.items()):
                joined[place : place + count + 1] = [self.separator.join(joined[place : place + count + 1])]
            if self._is_row(joined):
                return joined
        raise InvalidValue(f"the line has {len(cells)} columns, where {len(titles)} were expected")

    def _is_row(self, cells: list[str]) -> bool:
        titled = zip(self._titles, cells, strict=True)
        return len(cells) == len(self._titles) and all(_SHAPES[t].fullmatch(cell) for t, cell in titled if t in _SHAPES)


@lru_cache(maxsize=16)
def columns_of(header: str) -> Columns:
    return Columns(header)
