"""What Slurm's logs have in common. They must agree on a run's values, or each would correct the other."""

import re
from functools import lru_cache
from itertools import product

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
_NO_NODES = {"", "(null)", "None assigned", "None", "N/A"}
_A_YEAR = 365 * 86400  # the limit that backfill gives to a job that has none
_MOST_NAMES = 200_000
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


@lru_cache(maxsize=4096)
def trackable(tres: str) -> tuple[int | None, int | None]:
    """The memory and GPUs in `cpu=2,mem=500M,gres/gpu=2,gres/gpu:a100=2`, or in an older `gpu:a100:2`."""
    memory = total = None
    by_model = 0
    for entry in tres.split(","):
        name, equals, amount = entry.partition("=")
        if name == "mem":
            memory = size_bytes(amount, bare=MIB)
        elif name == "gres/gpu":
            total = count_in(amount)
        elif name.startswith("gres/gpu:"):
            by_model += count_in(amount) or 0
        elif not equals and name.partition(":")[0] == "gpu":
            count = count_in(name.rpartition(":")[2])
            by_model += 1 if count is None else count
    return memory, total if total is not None else by_model or None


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
            if len(names) > _MOST_NAMES:
                raise InvalidValue(f"the node list {quoted(node_list)} has more than {_MOST_NAMES:,} hosts")
    return " ".join(dict.fromkeys(names))


def numbers_in(ranges: str) -> list[str]:
    """`08-10,15` is 08, 09, 10 and 15."""
    numbers: list[str] = []
    for each in ranges.split(","):
        bounds = _RANGE.fullmatch(each)
        if not bounds:
            raise InvalidValue(f"{quoted(ranges)} is not a list of ranges such as 01-04,07")
        first, last, stride = bounds.groups()
        if len(numbers) + int(last or first) - int(first) > _MOST_NAMES:
            raise InvalidValue(f"the range {quoted(ranges)} has more than {_MOST_NAMES:,} members")
        numbers += [str(n).zfill(len(first)) for n in range(int(first), int(last or first) + 1, int(stride or 1))]
    return numbers
