"""What a PBS job asked for, and where it was placed."""

import re
from functools import lru_cache
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue, quoted
from publishers.formats.spellings import count_in, size_bytes, time_limit, whole

_GPUS_OF_CHUNK = re.compile(r":n?gpus?=(\d{1,9})")
_CPUS_OF_CHUNK = re.compile(r":(?:ppn|ncpus)=(\d{1,9})")
_MODEL_OF_CHUNK = re.compile(r":(?:gpu_type|gpu_model|accelerator_model)=([\w.-]{1,64})")
_NAME = re.compile(r"[\w.:-]{1,64}")
_MOST = 2**31  # that a record's counts hold

_REQUESTS = "walltime nodes nodect ncpus procs select ngpus gpus gpu gpu_type mem pmem pvmem qos mppwidth size"
REQUEST_KEYS = tuple(f"Resource_List.{name}" for name in _REQUESTS.split())  # what `request` takes, in order


class Request(NamedTuple):
    seconds: float | None
    nodes: int
    cpus: int
    gpus: int
    gpu_model: str | None
    memory: int | None
    memory_for_process: int | None
    qos: str | None
    cray_width: int


@lru_cache(maxsize=1024)
def request(*texts: str | None) -> Request:
    """Users type these, so an odd one costs no job."""
    limit, nodes, nodect, ncpus, procs, select, ngpus, gpus, gpu, model, mem, pmem, pvmem, qos, width, size = texts
    node_count, cpus, node_gpus = _chunks(nodes or nodect or "")
    gpu_count = node_gpus or count_in(ngpus or gpus or gpu) or _chunks(select or "")[2]
    gpu_count = gpu_count if gpu_count < _MOST else 0
    if chosen := _MODEL_OF_CHUNK.search(select or ""):
        model = chosen[1]
    return Request(
        seconds=time_limit(limit),
        nodes=node_count,
        cpus=count_in(ncpus) or count_in(procs) or cpus,
        gpus=gpu_count,
        gpu_model=model if gpu_count and _NAME.fullmatch(model or "") else None,
        memory=size_bytes(mem),
        memory_for_process=size_bytes(pmem or pvmem),
        qos=qos if _NAME.fullmatch(qos or "") else None,
        cray_width=count_in(width) or count_in(size) or 0,  # the XT3 said size
    )


def cray_share(width: int, values: dict[str, str]) -> tuple[int, int, int | None]:
    """The cores, nodes and memory of `width` processes on a Cray, whose exec_host is only the login node."""
    depth, for_node, nodes = (count_in(values.get(f"Resource_List.mpp{name}")) for name in ("depth", "nppn", "nodect"))
    memory = size_bytes(values.get("Resource_List.mppmem"))
    if max(width * (depth or 1), nodes or 0) >= _MOST:
        return 0, 0, None
    return width * (depth or 1), nodes or (-(-width // for_node) if for_node else 0), memory and memory * width


@lru_cache(maxsize=4096)
def placement(places: str) -> tuple[str | None, int, int]:
    """The hosts, their count and the count of slots in `n1/0*8+n2/0*8`, `n1/1+n1/0` or `n1/0-1,5,11`."""
    names: dict[str, None] = {}
    slots = 0
    for place in filter(None, places.split("+")):
        host, _, indexes = place.partition("/")
        names[host] = None
        try:
            if "*" in indexes:
                slots += whole(indexes.partition("*")[2], "slots")
            else:
                ranges = (each.partition("-") for each in indexes.split(","))
                slots += sum(whole(last, "slot") - whole(first, "slot") + 1 if last else 1 for first, _, last in ranges)
        except ValueError:
            raise InvalidValue(f"{quoted(place)} is not a host with its slots, such as n1/0*8 or n1/0-3") from None
    hosts = " ".join(names)
    return hosts or None, hosts.count(" ") + 1 if hosts else 0, slots


def _chunks(request: str) -> tuple[int, int, int]:
    """The nodes, CPUs and GPUs in a request such as `2:ppn=8:gpus=1+bigmem:ppn=4`."""
    nodes = cpus = gpus = 0
    for chunk in filter(None, request.split("+")):
        copies = count_in(chunk.partition(":")[0]) or 1
        nodes += copies
        cpus += copies * (int(found[1]) if (found := _CPUS_OF_CHUNK.search(chunk)) else 1)
        gpus += copies * (int(found[1]) if (found := _GPUS_OF_CHUNK.search(chunk)) else 0)
    return nodes, cpus, gpus
