"""A finished job's ClassAd, as HTCondor's history file and `condor_history -long` give it.

    Owner = "alice"
    ClusterId = 41
    ProcId = 0
    JobStatus = 4
    CompletionDate = 1773147600
    *** Offset = 0 ClusterId = 41 ProcId = 0 Owner = "alice" CompletionDate = 1773147600

An ad sums up every run of its job, so the record does too. An ad in the epoch history is one run.

A submit file can give any attribute a first value, and HTCondor leaves some as they are or only adds to them: the
dates, the times and the ids of routed jobs. So each is held against those that the daemons overwrite.
"""

import re
from decimal import Decimal
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, Self

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.spellings import KIB, MIB, Outcome, clipped, epoch_time, number

_REMOVED, _COMPLETED, _HELD = 3, 4, 5
_ON_ACCESS_POINT = (7, 12)  # the scheduler and local universes
_CLOCK_SLACK = 60
_REMEMBERED_LINES, _SHORT_LINE = 8192, 256
_BANNER = re.compile(r"\*\*\* (?:([A-Z]+) )?(?:(?=.*RunInstanceId).*CurrentTime ?= ?(\d{1,18}))?")
_ESCAPE = re.compile(r'\\(["\\])')
HOLD_OUTCOMES = {34: spellings.OUT_OF_MEMORY, 46: spellings.TIMED_OUT, 47: spellings.TIMED_OUT}


class Ad:
    """Names match in any letter case. An attribute that is undefined, or an expression, has no value here."""

    def __init__(self, values: dict[str, str], banner: str = "") -> None:
        self._values = values
        kind, written = found.groups() if (found := _BANNER.match(banner)) else (None, None)
        if not banner and self.count("jobstatus") not in (_REMOVED, _COMPLETED):
            kind, written = self.text("epochadtype"), self.amount("epochwritedate")
        self.is_epoch = bool(kind or written)
        # When the run ended. The epoch history also has ads for starts and file transfers.
        self.run_ended = float(written) if written and kind in (None, "EPOCH") else None

    @classmethod
    def from_text(cls, text: str) -> Self:
        lines = text.split("\n")
        return cls(dict(map(_ATTRIBUTES.__getitem__, lines)), lines[-1] if lines[-1].startswith("***") else "")

    @classmethod
    def from_json(cls, values: Any) -> Self:
        if not isinstance(values, dict):
            raise InvalidValue("an ad must be a JSON object")
        return cls({name.lower(): _as_written(value) for name, value in values.items()})

    def text(self, *names: str) -> str | None:
        for name in names:
            if (value := self._values.get(name)) and len(value := value.strip()) > 2 and value[0] == value[-1] == '"':
                return _ESCAPE.sub(r"\1", value[1:-1]) if "\\" in value else value[1:-1]
        return None

    def amount(self, *names: str) -> float | None:
        """The first that is a number."""
        for name in names:
            if name in self._values:
                try:
                    return number(self._values[name], name)
                except InvalidValue:
                    continue
        return None

    def count(self, *names: str, unit: int = 1) -> int | None:
        amount = self.amount(*names)
        return None if amount is None else int(amount * unit)

    def is_true(self, name: str) -> bool:
        return self._values.get(name, "").strip().lower() in ("true", "1")


class _Attributes(dict[str, tuple[str, str]]):
    """Lines, taken apart. Most recur from one ad to the next."""

    def __missing__(self, line: str) -> tuple[str, str]:
        name, _, value = line.partition(" = ")
        if len(self) >= _REMEMBERED_LINES:
            self.clear()
        pair = name.lower(), value
        if len(line) <= _SHORT_LINE:
            self[line] = pair
        return pair


_ATTRIBUTES = _Attributes()


@lru_cache(maxsize=256)
def _base_name(path: str) -> str:
    return PurePosixPath(path).name


def _as_written(value: Any) -> str:
    if not isinstance(value, str):
        return str(value) if isinstance(value, int | float) else "undefined"
    return "undefined" if value.startswith("/Expr(") else '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def host_of_slot(slot: str) -> str:
    return slot.rpartition("@")[2]


def slots_of(ad: Ad) -> str | None:
    """Where the job last ran. An epoch's LastRemoteHost is of the run before it."""
    if ad.is_epoch:
        return ad.text("allremotehosts", "remotehosts", "remotehost")
    return ad.text("allremotehosts", "lastremotehosts", "lastremotehost", "remotehost")


def job_id_of(ad: Ad) -> str:
    cluster, process = ad.count("clusterid"), ad.count("procid")
    if cluster is None or process is None:
        raise InvalidValue("the ad has no ClusterId and ProcId")
    return f"{cluster}.{process}"


def finished_job(ad: Ad) -> Record | None:
    job_id, state = job_id_of(ad), ad.count("jobstatus")
    if state not in (_REMOVED, _COMPLETED, None):
        return None
    queued, latest = ad.amount("qdate") or 0, ad.amount("jobcurrentstartdate")
    start, end, entered = ad.amount("jobstartdate"), ad.amount("completiondate"), ad.amount("enteredcurrentstatus")
    if not start or (latest and not queued - _CLOCK_SLACK <= start <= latest):
        start = latest
    if not end or (entered and not max(queued, latest or 0) - _CLOCK_SLACK <= end <= entered + _CLOCK_SLACK):
        end = entered
    wall = ad.amount("remotewallclocktime")
    if start and end:
        start = min(start, end)  # a job that is removed as it starts
        if wall is None or (wall <= 0 and state == _COMPLETED):
            wall = end - (start if wall is None else min(latest or start, end))
    elif start and wall is not None:
        end = start + max(0, wall)
    elif not wall or wall < 0:  # else it ran at another site, and was never seen running
        start = wall = None
    if wall is not None and wall < (last_run := max(0, ad.amount("activationduration") or 0)) - _CLOCK_SLACK:
        wall = last_run
    parts = [
        max(ad.amount(f"cumulativeremote{kind}cpu") or 0, last, 0)
        for kind in ("user", "sys")
        if (last := ad.amount(f"remote{kind}cpu")) is not None
    ]
    return _record(ad, job_id, (start, end, wall, suspension_of(ad)), parts, _ending(ad, state))


def finished_run(ad: Ad, suspended_before: float) -> Record | None:
    """An epoch ad is written before the run is added to the job's totals."""
    start, end = ad.amount("jobcurrentstartdate", "shadowbday"), ad.run_ended
    if not (start and end):
        return None
    start = min(start, end)
    ending = _ending(ad, _COMPLETED)
    if (ad.amount("lastvacatetime") or 0) > start or ending == (spellings.COMPLETED, None):
        ending = HOLD_OUTCOMES.get(ad.count("holdreasoncode", "vacatereasoncode") or 0, spellings.PREEMPTED), None
    parts = [max(0, seconds) for kind in ("user", "sys") if (seconds := ad.amount(f"remote{kind}cpu")) is not None]
    return _record(ad, job_id_of(ad), (start, end, end - start, suspension_of(ad) - suspended_before), parts, ending)


def suspension_of(ad: Ad) -> float:
    """Over all the job's runs."""
    return 0 if ad.count("totalsuspensions") == 0 else ad.amount("cumulativesuspensiontime") or 0


def _record(
    ad: Ad,
    job_id: str,
    times: tuple[float | None, float | None, float | None, float],
    cpu_parts: list[float],
    ending: tuple[Outcome, int | None],
) -> Record:
    start, end, wall, suspended = times
    (status, reason), code = ending
    slots = slots_of(ad)
    hosts = list(dict.fromkeys(map(host_of_slot, slots.split(",")))) if slots else []
    cores, gpus = _allocation(ad, has_slot=bool(slots))
    ran, cpu = wall is not None, None
    if wall is not None:
        wall, cpu = max(0.0, wall), round(sum(cpu_parts), 3) if cpu_parts else None
        if 0 < suspended <= wall:  # a job uses no CPU while it is suspended
            wall = max(wall - suspended, min(wall, (cpu or 0) / cores) if cores else 0)
    traffic = [amount for name in ("bytessent", "bytesrecvd") if (amount := _size(ad, name, unit=1)) is not None]
    program, user = ad.text("cmd"), ad.text("owner") or (ad.text("user") or "").partition("@")[0] or None
    limit = ad.amount("allowedexecuteduration", "allowedjobduration", "maxruntime")
    weight = ad.amount("machineattrslotweight0")
    model = ad.text("machineattrgpus_devicename0", "machineattrcudadevicename0") if gpus else None
    return Record(
        job_id=job_id,
        job_name=clipped(
            ad.text("dagnodename", "jobbatchname", "jobdescription") or (program and _base_name(program)),
            "JobName",
        ),
        user_name=user,
        grid_id=clipped(ad.text("x509userproxysubject"), "GridId"),
        project_name=clipped(_project(ad, user), "ProjectName"),
        from_host=(ad.text("globaljobid") or "").partition("#")[0].rpartition("@")[2] or None,
        exec_host=" ".join(hosts) or None,
        start_time=epoch_time(start),
        end_time=epoch_time(end),
        cpu_time=cpu,
        wall_time=wall,
        processors=cores,
        num_nodes=len(hosts) or None,
        memory=_size(ad, "imagesize_raw", "imagesize") or None if ran else None,
        disk=_size(ad, "diskusage_raw", "diskusage") if ran else None,
        network=sum(traffic) if traffic and ran else None,
        status=status,
        submit_time=epoch_time(ad.amount("qdate")),
        requested_time=limit if limit and 0 < limit < 2**31 else None,
        requested_memory=_size(ad, "requestmemory", unit=MIB),
        resident_memory=_size(ad, "residentsetsize_raw", "residentsetsize") or None,
        gpus=gpus,
        exit_code=code if code is None or abs(code) < 2**31 else None,
        command=clipped(" ".join(filter(None, (program, ad.text("arguments", "args")))), "Command"),
        end_reason=reason,
        gpu_model=clipped(model, "GpuModel"),
        billing=Decimal(f"{weight:.6f}") * _copies(ad) if weight and slots and 0 < weight < 1e6 else None,
        vo=clipped(ad.text("x509userproxyvoname"), "Vo"),
        fqan=clipped(ad.text("x509userproxyfirstfqan"), "Fqan"),
    )


def _copies(ad: Ad) -> int:
    return max(1, ad.count("maxhosts") or 1)


def _allocation(ad: Ad, has_slot: bool) -> tuple[int | None, int]:
    """The cores and the GPUs."""
    if ad.count("jobuniverse") in _ON_ACCESS_POINT and not has_slot:
        return 0, 0
    counts = (ad.count(name) or 0 for name in ("cpusprovisioned", "machineattrcpus0", "requestcpus"))
    cores = next((count for count in counts if count > 0), int(has_slot))
    gpus = max(0, ad.count("gpusprovisioned") or 0, ad.count("requestgpus") or 0)
    if not gpus and (assigned := ad.text("assignedgpus")):
        gpus = assigned.count(",") + 1
    return cores * _copies(ad) or None, gpus * _copies(ad)


def _size(ad: Ad, *names: str, unit: int = KIB) -> int | None:
    """One that the service would refuse must not cost the job."""
    size = ad.count(*names, unit=unit)
    return size if size is None or 0 <= size < 2**62 else None


def _project(ad: Ad, user: str | None) -> str | None:
    if named := ad.text("projectname", "acctgroup"):
        return named
    group = (ad.text("accountinggroup") or "").removesuffix(f".{ad.text('acctgroupuser') or user}")
    return group or ad.text("x509userproxyvoname")


def _ending(ad: Ad, state: int | None) -> tuple[Outcome, int | None]:
    before = ad.count("lastjobstatus")
    if state == _REMOVED and before != _COMPLETED:  # a finished job that is left in the queue is removed in the end
        # The code of a hold stays in the ad after a release.
        hold = ad.count("holdreasoncode", "lastholdreasoncode") if before in (_HELD, None) else None
        return HOLD_OUTCOMES.get(hold or 0, spellings.CANCELLED), None
    if ad.is_true("exitbysignal"):
        return spellings.SIGNALLED, None
    code = ad.count("exitcode")
    return spellings.EXITED_BADLY if code else spellings.COMPLETED, code
