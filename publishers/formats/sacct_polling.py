"""How GUACS runs sacct itself."""

from datetime import UTC, datetime

from publishers.formats.base import LogFile
from publishers.formats.sacct_columns import Row

_POLLED_COLUMNS = (
    "JobID,User,Account,Group,Partition,State,ExitCode,Submit,Start,End,ElapsedRaw,Timelimit,AllocCPUS,NNodes,NodeList,"
    "TotalCPU,MaxRSS,MaxVMSize,MaxDiskRead,MaxDiskWrite,ReqMem,ReqTRES,AllocTRES,JobName"
)
# Unless states are named, sacct leaves out a job that was cancelled while it was held.
_POLLED_STATES = "R,S,CD,F,CA,TO,DL,OOM,NF,BF,PR,RQ,RS,RV"
_SETTLING_SECONDS = 120


def poll(since: datetime, until: datetime) -> list[str]:
    """Times are in UTC both ways, so that no clock change can hide a job."""
    window = [
        f"--{name}time={time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" for name, time in (("start", since), ("end", until))
    ]
    options = ["--allusers", "--duplicates", "--parsable2", "--noconvert"]
    options += [f"--format={_POLLED_COLUMNS}", f"--state={_POLLED_STATES}"]
    return ["env", "TZ=UTC", "SLURM_TIME_FORMAT=%s", "sacct", *options, *window]


def is_provisional(row: Row, file: LogFile) -> bool:
    """A short job's end can reach the database before its start, and an array task then shows under another id.

    Polls overlap, so a later one brings the job as it should be.
    """
    if row.name != "allocation" or row.partition or file.state.get("header") != _POLLED_COLUMNS.replace(",", "|"):
        return False
    return not row.end.isdecimal() or file.modified.timestamp() - int(row.end) < _SETTLING_SECONDS
