"""What Slurm's logs have in common. They must agree on a run's values, or each would correct the other."""

import re
from decimal import Decimal
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue, quoted
from publishers.formats import spellings
from publishers.formats.spellings import MIB, Outcome, count_in, size_bytes

_OUTCOMES: dict[str, Outcome] = {
    "COMPLETED": spellings.COMPLETED,
    "FAILED": spellings.EXITED_BADLY,
    "SPECIAL_EXIT": spellings.EXITED_BADLY,
    "LAUNCH_FAILED": spellings.FAILED,
    "TIMEOUT": spellings.TIMED_OUT,
    "DEADLINE": spellings.TIMED_OUT,
    "OUT_OF_MEMORY": spellings.OUT_OF_MEMORY,
    "NODE_FAIL": spellings.NODE_FAILED,
    "BOOT_FAIL": spellings.NODE_FAILED,
    "CANCELLED": spellings.CANCELLED,
    "REVOKED": spellings.CANCELLED,
    "PREEMPTED": spellings.PREEMPTED,
    "REQUEUED": spellings.REQUEUED,
    "REQUEUE_FED": spellings.REQUEUED,
    "REQUEUE_HOLD": spellings.REQUEUED,
    "RESIZING": ("aborted", None),  # the run goes on, at its new size, in another record
}
UNFINISHED = {"PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED", "SIGNALING", "STAGE_OUT"}
STATES = (*_OUTCOMES, *sorted(UNFINISHED))
_NO_NODES = {"", "(null)", "(unknown)", "None assigned", "None", "N/A"}
_A_YEAR = 365 * 86400  # the limit that backfill gives to a job that has none
_MAX_NAMES = 200_000
_NO_VALUE = 2**62  # Slurm's marks for "not known" lie above it
# 7696487 is the number that Slurm makes of the name gpu, and writes where it has lost the name.
_GPU_GRES = re.compile(r"(?:gres[:/])?(?:gpu|7696487)(?::(?!\d+(?:\(|$))([^:=(]+))?(?:[:=](\d{1,9}))?(?:\(.*)?")
_HOST = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,17}))?)?")


@lru_cache(maxsize=1024)
def ending(state: str, exit_code: str) -> tuple[Outcome | None, int | None]:
    """A final state's outcome (None if the state is new to us) and ExitCode, from `CANCELLED by 1002` and `0:15`."""
    outcome = _OUTCOMES.get(state.partition(" ")[0].rstrip("+").upper())
    code, _, signal = exit_code.partition(":")
    if outcome is spellings.EXITED_BADLY and signal not in ("", "0"):
        outcome = spellings.SIGNALLED
    # Slurm writes 0 for a job that it killed, which never gave a code.
    return outcome, count_in(code) if code != "0" or outcome is spellings.COMPLETED else None


def unknown_state(state: str) -> str:
    return f"the job state {quoted(state)} is not known; its jobs count as failed"


def time_limit(seconds: float) -> float | None:
    return seconds if 0 < seconds != _A_YEAR else None


class Resources(NamedTuple):
    cpus: int | None = None
    nodes: int | None = None
    memory: int | None = None
    gpus: int | None = None
    gpu_model: str | None = None
    billing: Decimal | None = None
    energy: int | None = None


@lru_cache(maxsize=4096)
def resources(tres: str) -> Resources:
    """What a list such as `billing=4,cpu=2,gres/gpu=2,gres/gpu:a100=2,mem=500M,node=1` names."""
    amounts = {name: amount for name, _, amount in (entry.partition("=") for entry in tres.split(","))}
    models = {name[9:]: count(amount) or 0 for name, amount in amounts.items() if name.startswith("gres/gpu:")}
    gpus, billing = count(amounts.get("gres/gpu")), count(amounts.get("billing"))
    return Resources(
        cpus=count(amounts.get("cpu")),
        nodes=count(amounts.get("node")),
        memory=size_bytes(amounts.get("mem"), bare=MIB),
        gpus=sum(models.values()) or None if gpus is None else gpus,
        gpu_model=_model(models),
        billing=None if billing is None else Decimal(billing),
        energy=joules(amounts.get("energy")),
    )


@lru_cache(maxsize=1024)
def gres_gpus(gres: str, nodes: int | None) -> tuple[int | None, str | None]:
    """The number and model of GPUs in a list from before 20.11, such as `gpu:k80:4` or `PER_NODE:gpu:2`.

    A count with no prefix is the job's total. One for each task or socket gives None, as the logs count neither.
    """
    per, counts = "JOB", dict[str, dict[str, int]]()
    for entry in gres.split(","):
        if entry.startswith("PER_"):
            per, _, entry = entry[4:].partition(":")
        if gpu := _GPU_GRES.fullmatch(entry):
            models = counts.setdefault(per, {})
            models[gpu[1] or ""] = models.get(gpu[1] or "", 0) + int(gpu[2] or 1)
    for per, times in (("JOB", 1), ("NODE", nodes)):
        if per in counts and times:
            return sum(counts[per].values()) * times, _model(counts[per])
    return None if counts else 0, None


def _model(counts: dict[str, int]) -> str | None:
    return ",".join(sorted(model for model, gpus in counts.items() if model and gpus)) or None


def count(text: str | None) -> int | None:
    """Slurm writes 2048 as 2K."""
    number = size_bytes(text) if text and text[-1] in "KMG" else count_in(text)
    return number if number is not None and number < _NO_VALUE else None


def joules(text: str | None) -> int | None:
    """Here a K is 1000. A site that measures no energy has 0."""
    energy = size_bytes(text, base=1000)
    return energy if energy and energy < _NO_VALUE else None


def hosts(node_list: str) -> str | None:
    """Every host of a list such as `a1,rack[1-2]n[01-03,07]`."""
    if node_list in _NO_NODES:
        return None
    if "[" not in node_list:
        return node_list.replace(",", " ")
    names: list[str] = []
    for pattern in _HOST.findall(node_list):
        pieces = _BRACKETS.split(pattern)
        choices = [numbers_in(piece) if place % 2 else [piece] for place, piece in enumerate(pieces)]
        for parts in product(*choices):
            names.append("".join(parts))
            if len(names) > _MAX_NAMES:
                raise InvalidValue(f"the node list {quoted(node_list)} has more than {_MAX_NAMES:,} hosts")
    return " ".join(dict.fromkeys(names))


def numbers_in(ranges: str) -> list[str]:
    """`08-10,15` is 08, 09, 10 and 15."""
    numbers: list[str] = []
    for each in ranges.split(","):
        bounds = _RANGE.fullmatch(each)
        if not bounds:
            raise InvalidValue(f"{quoted(ranges)} is not a list of ranges such as 01-04,07")
        first, last, stride = bounds.groups()
        if len(numbers) + int(last or first) - int(first) > _MAX_NAMES:
            raise InvalidValue(f"the range {quoted(ranges)} has more than {_MAX_NAMES:,} members")
        numbers += [str(n).zfill(len(first)) for n in range(int(first), int(last or first) + 1, int(stride or 1))]
    return numbers
