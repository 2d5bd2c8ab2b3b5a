"""The [access] table of guacs.toml."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted

Network = IPv4Network | IPv6Network


@dataclass(frozen=True)
class AccessSettings:
    decision_point: str | None = None
    decision_point_token_file: Path | None = None
    decision_point_ca: Path | None = None
    trusted_proxies: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for proxy in self.trusted_proxies:
            parse_network(proxy)
        if self.decision_point and not self.decision_point_token_file:
            raise InvalidValue("decision_point needs decision_point_token_file, a file that holds its token")


def parse_network(text: str) -> Network:
    try:
        return ip_network(text.strip())
    except ValueError as error:
        cause = f" ({error})" if "host bits" in str(error) else ""
        raise InvalidValue(f"{quoted(text)} is not an address or a network such as 192.0.2.0/24{cause}") from None
