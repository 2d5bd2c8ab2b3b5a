"""Takes a jobcomp entry apart. Slurm escapes nothing in it, so only the fixed order of its keys tells what is what.

    JobId=4 UserId=alice(1001) GroupId=alice(1001) Name=fails JobState=FAILED Partition=batch TimeLimit=525600
    StartTime=2026-12-25T12:15:58 EndTime=2026-12-25T12:15:59 NodeList=node01 NodeCnt=1 ProcCnt=1 WorkDir=/home/alice
    ReservationName= Tres=cpu=1,mem=100M,node=1,billing=1 Account=kinetics QOS=normal WcKey= Cluster=example
    SubmitTime=2026-12-25T12:15:58 EligibleTime=2026-12-25T12:15:58 DerivedExitCode=0:0 ExitCode=3:0

Users choose the Name and WorkDir, which may hold newlines and anything that looks like keys. Slurm puts the Account
and WcKey in lower case, so all keys after the WorkDir can be sought from the right. Those between the Name and the
WorkDir must be found once, or with the same values each time. Before 17.11, an entry ended with its WorkDir.
"""

import re
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue

BEGINS = r"JobId=\d+ UserId="
_WORDS = r"[^ ]*+(?: (?![A-Z]\w*=)[^ ]*+)*+"  # up to the next key
_OTHER_KEYS = r"(?: [A-Za-z]\w*=\S*)*?"
_PARTS_OF_JOB = r"(?: ArrayJobId=(\d+) ArrayTaskId=(\d+))?(?: (?:Het|Pack)JobId=(\d+) (?:Het|Pack)JobOffset=(\d+))?"
_OPENING = re.compile(r"JobId=(\d+) UserId=([^(=]*)\((\d+)\) (?:GroupId=([^(=]*)\(\d+\) )?Name=", re.ASCII)
_AFTER_NAME = re.compile(
    r" JobState=(\S+) Partition=(\S*) TimeLimit=(\S*) StartTime=(\S*) EndTime=(\S*) NodeList=(\S*) "
    r"NodeCnt=(\S*) ProcCnt=(\S*) WorkDir=",
    re.ASCII,
)
_AFTER_FOLDER = re.compile(
    rf" ReservationName={_WORDS} (Tres|Gres)=(\S*) Account=({_WORDS}) QOS=({_WORDS}) WcKey=", re.ASCII
)
_CLOSING = re.compile(
    rf" Cluster=(\S*) SubmitTime=(\S*) EligibleTime=(\S*){_PARTS_OF_JOB}"
    rf"{_OTHER_KEYS} ExitCode=(\S+:\S+)(?: (?!JobState=|ReservationName=|ExitCode=)[A-Za-z]\w*=\S*)*+[ \t]*\Z",
    re.ASCII,
)
# With no "=" in what users choose, an entry has one reading, and one pattern finds all of it.
_PLAIN = re.compile(
    rf"{_OPENING.pattern}([^=]*){_AFTER_NAME.pattern}[^=]* ReservationName=[^ ]*+ (Tres|Gres)=(\S*+) "
    r"Account=([^ ]*+) QOS=([^ ]*+) WcKey=[^ ]*+ Cluster=(\S*+) SubmitTime=(\S*+) EligibleTime=(\S*+)"
    rf"{_PARTS_OF_JOB} DerivedExitCode=\S*+ ExitCode=(\d++:\d++) ?",
    re.ASCII,
).fullmatch
_NO_TASK = "4294967294"


class Entry(NamedTuple):
    raw_id: str
    user: str
    uid: str
    group: str | None
    name: str
    state: str
    partition: str
    limit: str
    start: str
    end: str
    node_list: str
    nodes: str
    cpus: str
    kind: str = ""  # the key of `resources`: Tres, or Gres up to 20.02
    resources: str = ""
    account: str = ""
    qos: str = ""
    cluster: str = ""
    submit: str = ""
    eligible: str = ""
    array: str | None = None
    task: str | None = None
    leader: str | None = None
    offset: str | None = None
    exit_code: str = ""

    @property
    def job_id(self) -> str:
        if self.task and self.task != _NO_TASK:
            return f"{self.array}_{self.task}"
        return f"{self.leader}+{self.offset}" if self.offset and self.leader != "0" else self.raw_id


def plain_entry(line: str) -> Entry | None:
    """What `entry_in` gives for the usual line, only quicker. None for any other."""
    found = _PLAIN(line)
    return tuple.__new__(Entry, found.groups()) if found else None


def opens_entry(line: str) -> bool:
    return line.startswith("JobId=") and bool(_OPENING.match(line))


def closes_entry(text: str) -> bool:
    return bool(_closing(text))


def is_cut_short(text: str, next_line: str) -> bool:
    """Whether it stops among Slurm's own keys. A name can imitate that, so it must not move a job to another user."""
    owners = {opening and opening.groups()[1:] for opening in map(_OPENING.match, (text, next_line))}
    return len(owners) == 1 and " JobState=" in text and (" ReservationName=" in text or " WorkDir=" not in text)


def entry_in(text: str, may_be_old: bool) -> Entry | None:
    """None if more of it is to come."""
    opening = _OPENING.match(text)
    assert opening
    closing = _closing(text)
    if not (closing or (may_be_old and " ReservationName=" not in text)):
        return None
    end = closing.start() if closing else len(text)
    after_name = list(_AFTER_NAME.finditer(text, opening.end(), end))
    if not after_name:
        return None
    later: tuple[str | None, ...] = tuple(Entry._field_defaults.values())
    if closing:
        at = text.rfind(" ReservationName=", after_name[-1].end(), end)
        if at < 0 or not (after_folder := _AFTER_FOLDER.match(text, at, end)):
            return None
        later = after_folder.groups() + closing.groups()
    middle = after_name[0].groups()
    name = text[opening.end() : after_name[0].start()]
    # An entry that runs into the next has that one's beginning among its keys, or before a second set of them.
    keys_at = text.find(" JobState=", opening.end())
    runs_into_next = _OPENING.search(text, keys_at, after_name[-1].start())
    if runs_into_next or any(each.groups() != middle for each in after_name[1:]):
        raise InvalidValue(
            f"the entry of job {opening[1]} can be read in two ways: its name or folder imitates Slurm's own keys, or "
            "it was cut short and runs into the next; publish it from sacct, or take the false text out and retry"
        )
    return Entry._make((*opening.groups(), name, *middle, *later))


def _closing(text: str) -> re.Match[str] | None:
    at = text.rfind(" Cluster=")
    return _CLOSING.match(text, at) if at >= 0 else None
