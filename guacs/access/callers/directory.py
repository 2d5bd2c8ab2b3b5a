"""Tell who is calling. The callers are held in memory, and read again as soon as the database has a new edition."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TYPE_CHECKING

from guacs.access.callers.caller import Caller, Credentials
from guacs.access.callers.tokens import bearer_in, digest, is_signed
from guacs.access.settings import parse_network
from guacs.protocol.disclosure import ANONYMOUS
from guacs.protocol.errors import AccessDenied, quoted
from guacs.store import callers, projects
from guacs.store.callers import Registration
from guacs.store.database import Database

if TYPE_CHECKING:
    from guacs.access.callers.sign_on import SignOn


class _Edition:
    def __init__(self, edition: str, registrations: Iterable[Registration], led: Mapping[str, tuple[str, ...]]) -> None:
        everyone = list(registrations)
        self.edition = edition
        self.led = led
        self.by_name = {each.name: each for each in everyone}
        self.by_digest = {each.token_digest: each for each in everyone if each.token_digest}
        self.by_subject = {subject.casefold(): each for each in everyone for subject in each.subjects}
        networks = [(parse_network(network), each) for each in everyone for network in each.networks]
        self.narrowest_first = sorted(networks, key=lambda pair: pair[0].num_addresses)


class Directory:
    def __init__(
        self, database: Database, trusted_proxies: Iterable[str] = (), sign_on: "SignOn | None" = None
    ) -> None:
        self._database, self._sign_on = database, sign_on
        self._proxies = [parse_network(proxy) for proxy in trusted_proxies]
        self._probe = callers.EditionProbe(database)
        self._lease = (_Edition("", (), {}), 0.0)

    def identify(self, credentials: Credentials) -> Caller:
        address, known = self._sender(credentials), self._current()
        token = bearer_in(credentials.headers.get("authorization", ""))
        if self._sign_on and token and is_signed(token):
            return _signed_on(self._sign_on, known, token, address)
        found = _recognise(known, credentials, address)
        if isinstance(found, Registration):
            return caller_of(found, known.led, address)
        return Caller(address=address, unrecognised=found)

    def renewal_of_keys(self, token: str) -> Future[None] | None:
        return self._sign_on.renewal(token) if self._sign_on and is_signed(token) else None

    def named(self, name: str) -> Caller | None:
        if name == ANONYMOUS:
            return Caller()
        known = self._current()
        found = known.by_name.get(name)
        return caller_of(found, known.led) if found else None

    def close(self) -> None:
        self._probe.close()

    def _current(self) -> _Edition:
        (known, until), now = self._lease, time.monotonic()
        if now < until:
            return known
        if self._probe.read() != known.edition:
            with self._database.read() as connection:
                edition, everyone = callers.edition(connection), callers.registrations(connection)
                known = _Edition(edition, everyone.values(), projects.by_lead(connection))
        self._lease = (known, now + callers.LEASE_SECONDS)
        return known

    def _sender(self, credentials: Credentials) -> str | None:
        """Each proxy appends its peer, so the header is believed from the right, and only while proxies wrote it."""
        if not self._is_proxy(credentials.address):
            return credentials.address or None
        for hop in map(str.strip, reversed(credentials.headers.get("x-forwarded-for", "").split(","))):
            if not self._is_proxy(hop):
                return hop if _parsed(hop) else None
        return None

    def _is_proxy(self, text: str) -> bool:
        address = _parsed(text) if self._proxies else None
        return address is not None and any(address in network for network in self._proxies)


def caller_of(registration: Registration, led: Mapping[str, tuple[str, ...]], address: str | None = None) -> Caller:
    """`led` has the projects of each lead."""
    login = registration.login
    return Caller(
        registration.name, registration.roles, login, registration.notify, address, projects=led.get(login or "", ())
    )


def _signed_on(sign_on: "SignOn", known: _Edition, token: str, address: str | None) -> Caller:
    try:
        person = sign_on.person(token)
        if person.name in known.by_name:  # added before such names were kept apart
            raise AccessDenied("the token is refused: a listed caller has its name")
    except AccessDenied as error:
        return Caller(address=address, unrecognised="the token", rejection=str(error))
    return caller_of(person, known.led, address)


def _recognise(known: _Edition, credentials: Credentials, address: str | None) -> Registration | str | None:
    """The caller, or else what it showed in vain. A wrong token is never made up for by anything weaker."""
    authorization = credentials.headers.get("authorization", "").strip()
    if (token := bearer_in(authorization)) is not None:
        return known.by_digest.get(digest(token)) or "the token"
    if credentials.username is not None or credentials.password is not None:
        found = known.by_digest.get(digest(credentials.password or ""))
        is_right = found and found.name == (credentials.username or "").strip()
        return found if is_right else "the UsernameToken's pair of name and token"
    shown = "the Authorization header, which must be `Bearer TOKEN`," if authorization else None
    if credentials.certificate:
        from guacs.access.callers.subjects import (
            subject_of,  # sites without client certificates never load cryptography
        )

        subject = subject_of(credentials.certificate)
        if found := known.by_subject.get(subject.casefold()):
            return found
        shown = f"the certificate of {quoted(subject)}"
    if known.narrowest_first and (parsed := _parsed(address or "")):
        return next((each for network, each in known.narrowest_first if parsed in network), shown)
    return shown


@lru_cache(maxsize=1024)
def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
