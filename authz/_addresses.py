"""XACML's own data types: x500Name, rfc822Name, ipAddress and dnsName."""

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address

_NAME_PART = re.compile(
    r"""\s*(?:OID\.)?(?P<type>[A-Z][A-Z0-9-]*|[0-9]+(?:\.[0-9]+)+)\s*=
        (?:\s*"(?P<quoted>(?:[^"\\]|\\.)*+)"\s*|(?P<plain>(?:[^,;+"\\]|\\.)*+))
        (?P<end>[,;+](?!\Z)|\Z)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(?:([0-9a-fA-F]{2})|(.))", re.DOTALL)
_KEYWORDS = {
    "2.5.4.3": "CN",
    "2.5.4.5": "SERIALNUMBER",
    "2.5.4.6": "C",
    "2.5.4.7": "L",
    "2.5.4.8": "ST",
    "2.5.4.9": "STREET",
    "2.5.4.10": "O",
    "2.5.4.11": "OU",
    "0.9.2342.19200300.100.1.1": "UID",
    "0.9.2342.19200300.100.1.25": "DC",
    "1.2.840.113549.1.9.1": "EMAILADDRESS",
}
_PORTS = r"(?::(?:\d+|-\d+|\d+-\d*)?)?"
_LABEL = r"[A-Za-z0-9]++(?:-++[A-Za-z0-9]++)*+"


@dataclass(frozen=True, slots=True)
class X500Name:
    """Compared without regard to case, spacing or the order inside one relative name."""

    relative_names: tuple[frozenset[tuple[str, str]], ...]
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Rfc822Name:
    """Case matters in the local part only."""

    local_part: str
    domain: str
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


def parse_x500_name(text: str) -> X500Name:
    relative_names = []
    parts = set()
    position = 0
    while position < len(text):
        found = _NAME_PART.match(text, position)
        if not found:
            raise ValueError(text)
        value = _ESCAPE.sub(_unescape, (found["quoted"] or found["plain"] or "").encode()).decode()
        parts.add((_KEYWORDS.get(found["type"], found["type"].upper()), " ".join(value.casefold().split())))
        if found["end"] != "+":
            relative_names.append(frozenset(parts))
            parts = set()
        position = found.end()
    return X500Name(tuple(relative_names), text)


def x500_name_match(ending: X500Name, name: X500Name) -> bool:
    start = len(name.relative_names) - len(ending.relative_names)
    return start >= 0 and name.relative_names[start:] == ending.relative_names


def parse_rfc822_name(text: str) -> Rfc822Name:
    local_part, _, domain = text.rpartition("@")
    if not local_part or not re.fullmatch(r"\S+", domain):
        raise ValueError(text)
    return Rfc822Name(local_part, domain.lower(), text)


def rfc822_name_match(pattern: str, name: Rfc822Name) -> bool:
    """The pattern is a whole address, a domain, or `.domain` for any host in that domain."""
    if "@" in pattern:
        return parse_rfc822_name(pattern) == name
    if pattern.startswith("."):
        # The standard's own example has ".east.sun.com" match Anderson@east.sun.com.
        return f".{name.domain}".endswith(pattern.lower())
    return name.domain == pattern.lower()


def parse_ip_address(text: str) -> str:
    if found := re.fullmatch(rf"([\d.]+)(?:/([\d.]+))?{_PORTS}", text, re.ASCII):
        kind: type[IPv4Address | IPv6Address] = IPv4Address
    elif found := re.fullmatch(rf"\[([^]]+)\](?:/\[([^]]+)\])?{_PORTS}", text, re.ASCII):
        kind = IPv6Address
    else:
        raise ValueError(text)
    for address_or_mask in filter(None, found.groups()):
        kind(address_or_mask)
    return text


def parse_dns_name(text: str) -> str:
    if not re.fullmatch(rf"(?:\*\.)?{_LABEL}(?:\.{_LABEL})*\.?{_PORTS}", text, re.ASCII):
        raise ValueError(text)
    return text


def _unescape(found: re.Match[bytes]) -> bytes:
    hexadecimal, character = found.groups()
    return bytes.fromhex(hexadecimal.decode()) if hexadecimal else character
