"""Which column of sacct's output is which, and a row's cells by name."""

import re
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue
from publishers.formats.slurm.sacct_readings import FREE_TEXT, Grammar

ADVICE = "run sacct with --parsable2 and a --format that has JobID, State, Start and End, such as --format=ALL"


class Row(NamedTuple):
    """The cells of a job or of a step. One that the output lacks is empty."""

    job_id: str = ""
    state: str = ""
    submit: str = ""
    eligible: str = ""
    start: str = ""
    end: str = ""
    elapsed: str = ""
    suspended: str = ""
    total_cpu: str = ""
    core_time: str = ""
    cpus: str = ""
    nodes: str = ""
    tasks: str = ""
    limit_minutes: str = ""
    limit: str = ""
    exit_code: str = ""
    node_list: str = ""
    user: str = ""
    account: str = ""
    group: str = ""
    partition: str = ""
    cluster: str = ""
    qos: str = ""
    energy: str = ""
    resident: str = ""
    virtual: str = ""
    disk_read: str = ""
    disk_write: str = ""
    mean_resident: str = ""
    mean_virtual: str = ""
    mean_disk_read: str = ""
    mean_disk_write: str = ""
    usage_in: str = ""
    usage_out: str = ""
    requested_memory: str = ""
    requested_tres: str = ""
    allocated_tres: str = ""
    requested_gres: str = ""
    allocated_gres: str = ""
    name: str = ""
    command: str = ""


# The titles that each cell of a Row may come from, the best first
_TITLES = Row(
    job_id="jobid jobidraw",
    state="state",
    submit="submit",
    eligible="eligible",
    start="start",
    end="end",
    elapsed="elapsedraw elapsed",
    suspended="suspended",
    total_cpu="totalcpu",
    core_time="cputimeraw cputime",
    cpus="alloccpus ncpus",
    nodes="nnodes allocnodes",
    tasks="ntasks",
    limit_minutes="timelimitraw",
    limit="timelimit",
    exit_code="exitcode",
    node_list="nodelist",
    user="user uid",
    account="account",
    group="group",
    partition="partition",
    cluster="cluster",
    qos="qos",
    energy="consumedenergyraw consumedenergy",
    resident="maxrss",
    virtual="maxvmsize",
    disk_read="maxdiskread",
    disk_write="maxdiskwrite",
    mean_resident="averss",
    mean_virtual="avevmsize",
    mean_disk_read="avediskread",
    mean_disk_write="avediskwrite",
    usage_in="tresusageintot",
    usage_out="tresusageouttot",
    requested_memory="reqmem",
    requested_tres="reqtres",
    allocated_tres="alloctres",
    requested_gres="reqgres",
    allocated_gres="allocgres",
    name="jobname",
    command="submitline",
)
_KNOWN = set(" ".join(_TITLES).split()) | FREE_TEXT
_KNOWN_TITLE = re.compile("|".join(sorted(_KNOWN, key=len, reverse=True)), re.IGNORECASE)
_JOB_ID_TITLE = re.compile(r"job[ _]?id", re.IGNORECASE)
_MAX_HEADER = 20_000
_UNGUESSABLE = 8  # characters in a delimiter

# Open XDMoD asks for no header. Before 10.0 it had no QOS, and what follows ReqMem has changed from release to release.
_XDMOD = (
    "JobID|JobIDRaw|Cluster|Partition|{}Account|Group|GID|User|UID|Submit|Eligible|Start|End|Elapsed|ExitCode|State|"
    "NNodes|NCPUS|ReqCPUS|ReqMem|{}Timelimit|NodeList|JobName"
)
XDMOD_HEADER = _XDMOD.format("QOS|", "ReqTRES|AllocTRES|")
_XDMOD_ROW = re.compile(
    r"\d[^|]*\|[\d.a-z]+\|(?:[^|]*\|){7}(\d*\|)?(?:(?:\d{4}-[\dT:-]{14}|\d{10}|Unknown|None)\|){4}(?:[^|]*\|){7}"
    r"((?:(?:[^|]*=[^|]*|[^|]*(?:gpu|[a-z]:|7696487)[^|]*|[a-z]*)\|){0,3})"
)


def xdmod_header(line: str) -> str | None:
    """The header that the line lacks, if it is in one of Open XDMoD's orders."""
    if not (row := _XDMOD_ROW.match(line)):
        return None
    if row[1]:
        return XDMOD_HEADER
    lists = ("", "ReqGRES|", "ReqGRES|ReqTRES|", "ReqGRES|ReqTRES|AllocTRES|")[row[2].count("|")]
    if lists == "ReqGRES|ReqTRES|" and "=" in row[2].partition("|")[0]:
        lists = "ReqTRES|AllocTRES|"
    return _XDMOD.format("", lists)


def title_of(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def separator_of(line: str) -> str | None:
    """None unless the line is a header. A delimiter is any text, so it is sought between the titles."""
    if len(line) > _MAX_HEADER or not _JOB_ID_TITLE.search(line):
        return None
    titles = list(_KNOWN_TITLE.finditer(line))
    gaps = [
        line[one.end() : other.start()] for place, one in enumerate(titles[:8]) for other in titles[place + 1 :][:3]
    ]
    gaps += re.findall(r"\W+", line)[:8]
    best, most = None, (1, len(titles) + 1)
    for separator in dict.fromkeys(filter(None, [*"|,;\t", *gaps])):
        cells = [cell.strip(' "').lower() for cell in line.split(separator)]
        named = _KNOWN.intersection(map(title_of, cells))
        if (known := (len(named), len(_KNOWN.intersection(cells)))) > most and named & {"jobid", "jobidraw"}:
            best, most = separator, known
    return best


class Columns:
    def __init__(self, titles: list[str], separator: str) -> None:
        self.titles, self.separator = titles, separator
        places = [next((titles.index(each) for each in wanted.split() if each in titles), -1) for wanted in _TITLES]
        self.has = has = Row._make(titles[place] if place >= 0 else "" for place in places)
        timed = has.end or (has.start and has.elapsed)
        if missing := [title for title, is_there in (("State", has.state), ("End", timed)) if not is_there]:
            raise InvalidValue(f"the header has no {' and no '.join(missing)} column; {ADVICE}")
        self._pick = itemgetter(*places)
        self.grammar = Grammar(titles, separator, {place for place in places if place >= 0})
        self.free_places = [place for place, title in enumerate(titles) if title in FREE_TEXT]
        self.ends_with_text = titles[-1] in FREE_TEXT
        self.has_text_within = bool(self.free_places) and self.free_places[0] < len(titles) - 1
        # GUACS's own polls put \x01 between cells, and take it out of what users typed.
        self.is_guessable = len(separator) < _UNGUESSABLE and separator != "\x01"
        self.has_gres = bool(has.allocated_gres or has.requested_gres)

    def row(self, cells: list[str]) -> Row:
        return tuple.__new__(Row, self._pick([*cells, ""]))


@lru_cache(maxsize=16)
def columns_of(header: str) -> Columns:
    separator = separator_of(header) or "|"
    cells = header.split() if separator.strip(" ") == "" and "  " in header else header.split(separator)
    return Columns([title_of(cell) for cell in cells], separator)
