"""How GUACS runs sacct itself: it lists the jobs of a window, and then asks by id for those that are news.

A window alone would not do, since sacct leaves out the steps that ended before it, and sums TotalCPU over the rest.
"""

import hashlib
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import IO

from publishers.formats.programs import LOOK_BACK_SECONDS, SLOT_SECONDS, CommandFailed, Program

# Those that this release of Slurm knows are asked for: it refuses any other.
_COLUMNS = (
    "JobID,JobIDRaw,JobName,Cluster,User,Account,Group,Partition,QOS,State,ExitCode,Submit,Eligible,Start,End,"
    "ElapsedRaw,Elapsed,Timelimit,AllocCPUS,NNodes,NTasks,NodeList,TotalCPU,MaxRSS,MaxVMSize,MaxDiskRead,MaxDiskWrite,"
    "AveRSS,AveVMSize,AveDiskRead,AveDiskWrite,TRESUsageInTot,TRESUsageOutTot,"
    "ConsumedEnergyRaw,ReqMem,ReqTRES,AllocTRES,AllocGRES"
)
_LISTED = ["JobID", "JobIDRaw", "Submit", "End", "State"]
# Unless states are named, sacct leaves out a job that was cancelled while it was held.
_STATES = "R,S,CD,F,CA,TO,DL,OOM,NF,BF,PR,RQ,RS,RV"
_JOBS_PER_COMMAND = 2000
_SETTLING_SECONDS = 120
_SEPARATOR = "\x01"  # between the cells that the format is handed. XML forbids it, so no record could keep one

_Row = dict[str, str]


class PolledSacct(Program):
    """The state has a checksum of each slot's jobs as they were sent, and the runs that were sent as running."""

    looks_ahead = 86_400  # Slurm's clock may be ahead of ours
    _columns: list[str]

    def prepare(self) -> None:
        known = self._text("sacct", "--helpformat").lower().split()
        self._columns = [title for title in _COLUMNS.split(",") if title.lower() in known]
        if missing := [title for title in _LISTED if title not in self._columns]:
            raise CommandFailed(f"sacct --helpformat does not list {', '.join(missing)}; is this Slurm's own sacct?")
        if os.geteuid():
            self._check_that_all_jobs_are_shown()

    def _check_that_all_jobs_are_shown(self) -> None:
        """Where they are not, sacct gives no sign of it."""
        # slurm.conf's settings come first, and slurmdbd.conf's, which decide, after them.
        settings = dict(re.findall(r"^(\w+) *= (.*)$", self._text("sacctmgr", "show", "config"), re.MULTILINE))
        if "jobs" not in settings.get("PrivateData", "jobs"):
            return
        if settings.get("SlurmUser", "").endswith(f"({os.geteuid()})"):
            return
        login = self._text("id", "-un").strip()
        level = self._text("sacctmgr", "--noheader", "--parsable2", "show", "user", login, "format=AdminLevel")
        if level.strip() not in ("Operator", "Administrator"):
            raise CommandFailed(
                f"slurmdbd has PrivateData=jobs, which hides other users' jobs from {login}, so nothing was published; "
                f"give it the right with `sacctmgr add user {login} Account=root AdminLevel=Operator` or, if Slurm "
                f"knows the user, `sacctmgr modify user {login} set AdminLevel=Operator`"
            )

    def entries(self, since: int, until: int, now: float) -> Iterator[str]:
        sent: dict[str, int] = self.state.setdefault("slots", {})
        was_running, running = set(self.state.get("running", ())), set()
        sums: defaultdict[str, int] = defaultdict(int)
        self._unsettled: set[str] = set()
        self.complete_until = 0
        delimiter = _new_delimiter()
        with self.run(_sacct(_LISTED, delimiter, since, until, "--allocations")) as listing:
            for row in _rows(listing, _LISTED, delimiter):
                if (end := _end(row)) is None:
                    running.add(_key(row))
                elif since <= end < until:
                    sums[_slot(end)] ^= _checksum(row)
                    # slurmctld queues what slurmdbd has yet to take, in order. So only an end that has arrived shows
                    # that the earlier ones have too.
                    if self.complete_until < end <= now:
                        self.complete_until = end
            news = {slot for slot, checksum in sums.items() if sent.get(slot) != checksum}
            ended = (_key(row) for row in _rows(listing, _LISTED, delimiter) if _slot(_end(row) or 0) in news)
            yield _SEPARATOR.join(self._columns)
            yield from self._runs(ended, until, now, must_exist=True)
        if until > now:
            # A run that is no longer listed may have been given an end long past, as `sacctmgr show runaway` does.
            yield from self._runs(sorted(running ^ was_running), until, now, must_exist=False)
            self.state["running"] = sorted(running)
        sent.update({slot: sums[slot] for slot in news - self._unsettled})
        oldest = min(self.complete_until, now) - LOOK_BACK_SECONDS - SLOT_SECONDS
        self.state["slots"] = {slot: checksum for slot, checksum in sent.items() if int(slot) >= oldest}

    def _runs(self, keys: Iterable[str], until: int, now: float, *, must_exist: bool) -> Iterator[str]:
        """Each run's row, and those of all its steps."""
        keys = iter(keys)
        while wanted := set(islice(keys, _JOBS_PER_COMMAND)):
            missing, job, delimiter = wanted.copy(), None, _new_delimiter()
            ids = ",".join(sorted({key.partition("@")[0] for key in wanted}))
            with self.run(_sacct(self._columns, delimiter, 86_400, until, f"--jobs={ids}")) as output:
                for row in _rows(output, self._columns, delimiter):
                    if "." not in row["JobIDRaw"]:
                        missing.discard(_key(row))
                        # An id also brings the other tasks of its array, and any job that once had the same id.
                        job = row if _key(row) in wanted and not self._is_provisional(row, now) else None
                    if job is None:
                        continue
                    if (end := _end(job)) and (_end(row) is None or abs(now - end) < _SETTLING_SECONDS):
                        self._unsettled.add(_slot(end))  # a step's usage can arrive after the job's end
                    yield _SEPARATOR.join(cell.replace(_SEPARATOR, "\ufffd") for cell in row.values())
            if missing and must_exist:
                raise CommandFailed(
                    f"sacct listed job {min(missing).partition('@')[0]} but then did not show it; "
                    "the next poll will ask again"
                )

    def _is_provisional(self, row: _Row, now: float) -> bool:
        """A short job's end can reach the database before its start, and an array task then shows under another id."""
        if _end(row) is None and row["State"] not in ("RUNNING", "SUSPENDED"):
            return True  # its final state has overtaken its end
        waiting: dict[str, float] = self.state.setdefault("provisional", {})
        if row.get("JobName") != "allocation" or row.get("Partition") or (end := _end(row)) is None:
            waiting.pop(_key(row), None)
            return False
        # After an outage the row is new, however long ago the job ended.
        first_seen = waiting.setdefault(_key(row), now if "running" in self.state else end)
        if abs(now - first_seen) >= _SETTLING_SECONDS:
            return False
        self._unsettled.add(_slot(end))
        return True

    def _text(self, *command: str) -> str:
        with self.run(_in_plain_environment(*command)) as output:
            return output.read().decode(errors="replace")


def _in_plain_environment(*command: str) -> list[str]:
    """Times are in UTC both ways, so that no clock change can hide a job, and lists of array tasks are not cut."""
    unset = [f"--unset={name}" for name in os.environ if name.startswith(("SACCT_", "SLURM_CLUSTERS"))]
    return ["env", *unset, "TZ=UTC", "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0", *command]


def _sacct(columns: list[str], delimiter: str, since: int, until: int, selection: str) -> list[str]:
    start, end = (f"{datetime.fromtimestamp(bound, UTC):%Y-%m-%dT%H:%M:%S}" for bound in (since, until))
    return _in_plain_environment(
        *("sacct", "--local", "--allusers", "--duplicates", "--noconvert", "--noheader", "--parsable"),
        *(f"--delimiter={delimiter}", f"--format={','.join(columns)}", f"--state={_STATES}"),
        *(f"--starttime={start}", f"--endtime={end}", selection),
    )


def _new_delimiter() -> str:
    """One for each command, since any user can see it in the list of processes."""
    return f"<{secrets.token_hex(8)}>"


def _rows(output: IO[bytes], columns: list[str], delimiter: str) -> Iterator[_Row]:
    """The delimiter follows every cell, so a row ends at its last one, whatever newlines it holds."""
    output.seek(0)
    mark = delimiter.encode()
    lines: list[bytes] = []
    count = 0
    for line in output:
        lines.append(line)
        count += line.count(mark)
        if count >= len(columns):
            *cells, rest = b"".join(lines).decode(errors="replace").split(delimiter)
            if len(cells) != len(columns) or rest != "\n":
                break
            yield dict(zip(columns, cells, strict=True))
            lines, count = [], 0
    if lines:
        raise CommandFailed(f"sacct's output does not have the {len(columns)} columns that were asked for")


def _key(row: _Row) -> str:
    """Each run of a job that was requeued or resized has its own Submit."""
    return f"{row['JobIDRaw']}@{row['Submit']}"


def _end(row: _Row) -> int | None:
    return int(row["End"]) if row["End"].isdecimal() else None


def _slot(end: int) -> str:
    return str(end - end % SLOT_SECONDS)


def _checksum(row: _Row) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(row.values()).encode(), digest_size=6).digest(), "big")
