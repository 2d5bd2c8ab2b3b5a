"""When two names mean one host: `node7`, `Node7` and `node7.example.org` do."""

from collections import defaultdict
from collections.abc import Iterable


def node_of(host: str) -> str:
    """A host's short name. An address stays whole."""
    short = host.partition(".")[0]
    return host if short.isdecimal() else short


def is_same_host(one: str, other: str) -> bool:
    one, other = one.lower(), other.lower()
    return one in (other, node_of(other)) or other == node_of(one)


def fuller_names(hosts: Iterable[str]) -> dict[str, str]:
    """For each name of a host that has several among these, the one to go by, unless it is that one.

    A short name that fits hosts of several domains means none of them.
    """
    namesakes = defaultdict[str, list[str]](list)
    for host in set(hosts):
        namesakes[node_of(host.lower())].append(host)
    renamed: dict[str, str] = {}
    for short, names in namesakes.items():
        if len(names) > 1:
            spelling = {name.lower(): name for name in sorted(names)}
            if len(full := spelling.keys() - {short}) == 1:
                spelling[short] = spelling[full.pop()]
            renamed |= {name: spelling[name.lower()] for name in names if name != spelling[name.lower()]}
    return renamed
