"""A finished job's ClassAd, as HTCondor's history file and `condor_history -long` give it.

    Owner = "alice"
    ClusterId = 41
    ProcId = 0
    JobStatus = 4
    CompletionDate = 1773147600
    *** Offset = 0 ClusterId = 41 ProcId = 0 Owner = "alice" CompletionDate = 1773147600

An ad sums up every run of its job, so the record does too.
"""

import re
from contextlib import suppress
from pathlib import PurePosixPath

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.spellings import KIB, MIB, Outcome, epoch_time, number

_REMOVED, _COMPLETED = 3, 4
_ESCAPE = re.compile(r'\\(["\\])')
HOLD_OUTCOMES = {34: spellings.OUT_OF_MEMORY, 46: spellings.TIMED_OUT, 47: spellings.TIMED_OUT}


class Ad:
    """Names match in any letter case. An attribute that is undefined, or an expression, has no value here."""

    def __init__(self, text: str) -> None:
        self._values = {name.lower(): value for name, _, value in (line.partition(" = ") for line in text.split("\n"))}

    def text(self, *names: str) -> str | None:
        for name in names:
            value = self._values.get(name, "").strip()
            if len(value) > 2 and value[0] == value[-1] == '"':
                return _ESCAPE.sub(r"\1", value[1:-1])
        return None

    def amount(self, *names: str) -> float | None:
        """The first that is a number."""
        for name in names:
            if name in self._values:
                with suppress(InvalidValue):
                    return number(self._values[name], name)
        return None

    def count(self, *names: str, unit: int = 1) -> int | None:
        amount = self.amount(*names)
        return None if amount is None else int(amount * unit)

    def is_true(self, name: str) -> bool:
        return self._values.get(name, "").strip().lower() in ("true", "1")


def host_of_slot(slot: str) -> str:
    return slot.rpartition("@")[2]


def finished_job(ad: Ad) -> Record | None:
    cluster, process, state = ad.count("clusterid"), ad.count("procid"), ad.count("jobstatus")
    if cluster is None or process is None:
        raise InvalidValue("the ad has no ClusterId and ProcId")
    if state not in (_REMOVED, _COMPLETED, None):
        return None
    end = epoch_time(ad.amount("completiondate") or ad.amount("enteredcurrentstatus"))
    start = epoch_time(ad.amount("jobstartdate") or ad.amount("jobcurrentstartdate"))
    wall = cpu = None
    if start and end:
        start = min(start, end)  # a job that is removed as it starts
        wall = ad.amount("remotewallclocktime")
        wall = (end - start).total_seconds() if wall is None else wall
        wall = max(0.0, wall - (ad.amount("cumulativesuspensiontime") or 0))
        parts = [
            max(ad.amount(f"cumulativeremote{kind}cpu") or 0, last)
            for kind in ("user", "sys")
            if (last := ad.amount(f"remote{kind}cpu")) is not None
        ]
        cpu = round(sum(parts), 3) if parts else None
    slots = ad.text("allremotehosts", "lastremotehosts", "lastremotehost", "remotehost")
    hosts = list(dict.fromkeys(map(host_of_slot, slots.split(",")))) if slots else []
    cores = ad.count("cpusprovisioned", "machineattrcpus0", "requestcpus")
    traffic = [amount for name in ("bytessent", "bytesrecvd") if (amount := ad.count(name)) is not None]
    (status, reason), code = _ending(ad, removed=state == _REMOVED)
    program, user = ad.text("cmd"), ad.text("owner") or (ad.text("user") or "").partition("@")[0] or None
    return Record(
        job_id=f"{cluster}.{process}",
        job_name=ad.text("dagnodename", "jobbatchname", "jobdescription") or (program and PurePosixPath(program).name),
        user_name=user,
        grid_id=ad.text("x509userproxysubject"),
        project_name=_project(ad, user),
        from_host=(ad.text("globaljobid") or "").partition("#")[0].rpartition("@")[2] or None,
        exec_host=" ".join(hosts) or None,
        start_time=start,
        end_time=end,
        cpu_time=cpu,
        wall_time=wall,
        processors=cores and cores * (ad.count("maxhosts") or 1),
        num_nodes=len(hosts) or None,
        memory=ad.count("imagesize_raw", "imagesize", unit=KIB) or None if start else None,
        disk=ad.count("diskusage_raw", "diskusage", unit=KIB) if start else None,
        network=sum(traffic) if traffic and start else None,
        status=status,
        submit_time=epoch_time(ad.amount("qdate")),
        requested_time=ad.amount("allowedexecuteduration", "allowedjobduration", "maxruntime"),
        requested_memory=ad.count("requestmemory", unit=MIB),
        resident_memory=ad.count("residentsetsize_raw", "residentsetsize", unit=KIB) or None,
        gpus=ad.count("gpusprovisioned", "requestgpus"),
        exit_code=code,
        command=" ".join(filter(None, (program, ad.text("arguments", "args"))))[:65_536] or None,
        end_reason=reason,
    )


def _project(ad: Ad, user: str | None) -> str | None:
    if named := ad.text("projectname", "acctgroup"):
        return named
    group = (ad.text("accountinggroup") or "").removesuffix(f".{ad.text('acctgroupuser') or user}")
    return group or ad.text("x509userproxyvoname")


def _ending(ad: Ad, removed: bool) -> tuple[Outcome, int | None]:
    if removed:
        return HOLD_OUTCOMES.get(ad.count("holdreasoncode", "lastholdreasoncode") or 0, spellings.CANCELLED), None
    if ad.is_true("exitbysignal"):
        return spellings.SIGNALLED, None
    code = ad.count("exitcode")
    return spellings.EXITED_BADLY if code else spellings.COMPLETED, code
