"""What a request shows of its sender, and who that turns out to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from guacs.protocol.disclosure import ANONYMOUS

DEFAULT_ROLE = "Default"

_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Credentials:
    """`address` is the TCP peer, header names are in lower case, and `certificate` is DER that TLS has verified."""

    address: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    certificate: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Caller:
    """`projects` are those that its user leads.

    `address`, `unrecognised` (what it showed in vain) and `rejection` (what was wrong with its signed token) belong to
    one request, and do not tell callers apart.
    """

    name: str = ANONYMOUS
    roles: tuple[str, ...] = (DEFAULT_ROLE,)
    user: str | None = None
    notify: tuple[str, ...] = ()
    address: str | None = field(default=None, compare=False)
    unrecognised: str | None = field(default=None, compare=False)
    projects: tuple[str, ...] = ()
    rejection: str | None = field(default=None, compare=False)

    @property
    def is_anonymous(self) -> bool:
        return self.name == ANONYMOUS

    def may_notify(self, url: str) -> bool:
        """Whether the address has the scheme, host and port of one that the administrator listed."""
        target = origin(url)
        return target is not None and target in map(origin, self.notify)


def origin(url: str) -> tuple[str, str, int] | None:
    """Where urllib3 would post, or None for anything but a plain http or https address."""
    if not url.isprintable() or " " in url or "\\" in url:
        return None
    try:
        parts = parse_url(url)
    except LocationParseError:
        return None
    if parts.scheme not in _PORTS or not parts.host or parts.auth is not None or parts.port == 0:
        return None
    return parts.scheme, parts.host, parts.port or _PORTS[parts.scheme]
