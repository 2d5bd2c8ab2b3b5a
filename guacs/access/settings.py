"""The [access] table of guacs.toml."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated

from msgspec import Meta, convert

from guacs.protocol.errors import InvalidValue, quoted
from guacs.runtime.toml_file import Text

Network = IPv4Network | IPv6Network


def _group_roles(value: object) -> dict[str, tuple[str, ...]]:
    table = convert(value, dict[str, str | tuple[str, ...]])
    return {group: (roles,) if isinstance(roles, str) else roles for group, roles in table.items()}


@dataclass(frozen=True)
class OidcSettings:
    """`local_logins` says that the issuer's user names are the UserNames of jobs. By default only the first's are."""

    issuer: Text
    audience: Text
    user_claim: Text = "preferred_username"
    roles: tuple[Text, ...] = ()
    groups_claim: Text = "groups"
    group_roles: Annotated[
        dict[str, tuple[str, ...]], _group_roles, Meta(description='a table such as { hpc-staff = ["Operator"] }')
    ] = field(default_factory=dict)
    local_logins: bool | None = None
    ca: Path | None = None

    @property
    def every_role(self) -> list[str]:
        return [*self.roles, *(role for roles in self.group_roles.values() for role in roles)]


@dataclass(frozen=True)
class AccessSettings:
    decision_point: str | None = None
    decision_point_token_file: Path | None = None
    decision_point_ca: Path | None = None
    trusted_proxies: tuple[str, ...] = ()
    oidc: tuple[OidcSettings, ...] = ()

    def __post_init__(self) -> None:
        for proxy in self.trusted_proxies:
            parse_network(proxy)
        issuers = [each.issuer for each in self.oidc]
        if repeated := [issuer for issuer in issuers if issuers.count(issuer) > 1]:
            raise InvalidValue(f"the issuer {repeated[0]} has two [[access.oidc]] tables; make them one")
        if self.decision_point and not self.decision_point_token_file:
            raise InvalidValue("decision_point needs decision_point_token_file, a file that holds its token")


def parse_network(text: str) -> Network:
    try:
        return ip_network(text.strip())
    except ValueError as error:
        cause = f" ({error})" if "host bits" in str(error) else ""
        raise InvalidValue(f"{quoted(text)} is not an address or a network such as 192.0.2.0/24{cause}") from None
