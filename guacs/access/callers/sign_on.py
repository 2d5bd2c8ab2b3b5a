"""People who are no listed caller, and show an access token from an issuer that the site trusts."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from guacs.access.callers.caller import DEFAULT_ROLE
from guacs.access.settings import OidcSettings
from guacs.protocol.disclosure import signed_on_name
from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD
from guacs.runtime.oidc import InvalidToken, Issuer, Token
from guacs.store.callers import Registration

_MAX_REMEMBERED = 10_000


class _Verified(NamedTuple):
    person: Registration
    expires: float
    issuer: Issuer
    keys: object


class SignOn:
    """A token's signature is checked once, and again whenever its issuer's keys have been fetched."""

    def __init__(self, tables: Iterable[OidcSettings]) -> None:
        self._trusted = {each.issuer: (Issuer(each.issuer, each.ca), each) for each in tables}
        self._verified: dict[str, _Verified] = {}

    def renewal(self, text: str) -> Future[None] | None:
        """A fetch of keys that `person` should wait for."""
        if known := self._verified.get(text):
            return known.issuer.renewal()
        with suppress(InvalidToken):
            token = Token.read(text)
            return self._issuer_of(token)[0].renewal(token)
        return None

    def person(self, text: str) -> Registration:
        """Raises InvalidToken, or ServiceUnavailable while the issuer's keys cannot be had."""
        known = self._verified.get(text)
        if known and known.keys is known.issuer.keys and time.time() < known.expires:
            return known.person
        token = Token.read(text)
        issuer, settings = self._issuer_of(token)
        keys = issuer.keys
        issuer.verify(token, settings.audience)
        if not _is_for_access(token):
            raise InvalidToken("it is an ID token or the like; show the access token")
        is_first = settings.issuer == next(iter(self._trusted))
        person = _person(token.claims, settings, is_first if settings.local_logins is None else settings.local_logins)
        if len(self._verified) >= _MAX_REMEMBERED:
            self._verified = {}
        self._verified[text] = _Verified(person, token.claims["exp"], issuer, keys)
        return person

    def _issuer_of(self, token: Token) -> tuple[Issuer, OidcSettings]:
        named = str(token.claims.get("iss"))
        if named not in self._trusted:
            raise InvalidToken(f"this site does not trust the issuer {quoted(named)}")
        return self._trusted[named]


def _is_for_access(token: Token) -> bool:
    """An issuer signs other tokens with the same keys, and an ID token travels in the address of a logout."""
    kind = str(token.header.get("typ", "jwt")).lower().removeprefix("application/")
    if kind != "jwt":
        return kind == "at+jwt"
    if "typ" in token.claims:
        return str(token.claims["typ"]).lower() == "bearer"
    return not token.claims.keys() & {"nonce", "at_hash", "events"}


def _person(claims: dict[str, Any], settings: OidcSettings, is_local: bool) -> Registration:
    user = _claim(claims, settings.user_claim)
    if not _is_login(user):
        raise InvalidToken(f"its claim {settings.user_claim} is missing, or is not a login")
    if settings.user_claim == "email" and claims.get("email_verified") is not True:
        raise InvalidToken("the issuer has not verified its email address")
    groups = _claim(claims, settings.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]
    # Keycloak writes a group as its path, unless it is told otherwise.
    held = {group.removeprefix("/") for group in groups if isinstance(group, str)}
    mapped = (
        role for group, roles in settings.group_roles.items() if group.removeprefix("/") in held for role in roles
    )
    name, roles = signed_on_name(settings.issuer, user), tuple(dict.fromkeys([*settings.roles, *mapped]))
    return Registration(name, roles or (DEFAULT_ROLE,), login=user if is_local else name)


def _is_login(value: object) -> bool:
    """It is never tidied, or "ana " would become ana."""
    with suppress(InvalidValue):
        return isinstance(value, str) and value.isprintable() and FIELD["UserName"].parse(value) == value
    return False


def _claim(claims: Any, name: str) -> Any:
    """By its whole name, which may be an address, or else by a path such as realm_access.roles."""
    if name in claims:
        return claims[name]
    for step in name.split("."):
        claims = claims.get(step) if isinstance(claims, dict) else None
    return claims
