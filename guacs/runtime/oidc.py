"""An OpenID Connect issuer: its endpoints and keys, and whether it signed a token.

Every address comes from the issuer's own discovery document. A token's `jku`, `x5u` and `jwk` are never looked at.
"""

import json
import logging
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import urllib3
from joserfc import jwk, jws, jwt
from joserfc.errors import JoseError

from guacs.protocol.errors import AccessDenied, GuacsError, InvalidValue, ServiceUnavailable, quoted

logger = logging.getLogger(__name__)

MAX_TOKEN = 16_000
PATIENCE_SECONDS = 5
KEYS_SECONDS = 300

# With a shared secret or no signature, whoever can check a token could make one.
_ALGORITHMS = (*(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA", "Ed25519")
_REGISTRY = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
_MALFORMED = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)
_CLOCK_SKEW_SECONDS = 60
_MAX_REPLY = 1 << 20
# Anyone can show a token with an unknown key, so those cause only a few fetches, and then one in each rest.
_REST_SECONDS, _BURST = 5, 3


class InvalidToken(AccessDenied):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the token is refused: {cause}")


@dataclass(frozen=True)
class Token:
    """As it was shown. Nothing in it is to be believed before `Issuer.verify`."""

    signed: jws.CompactSignature
    header: dict[str, Any]
    claims: dict[str, Any]

    @classmethod
    def read(cls, text: str) -> "Token":
        if len(text) > MAX_TOKEN:
            raise InvalidToken(f"it is longer than {MAX_TOKEN:,} characters")
        with suppress(*_MALFORMED):
            signed = jws.extract_compact(text.encode(), registry=_REGISTRY)
            header, claims = signed.headers(), json.loads(signed.payload)
            if isinstance(header, dict) and isinstance(claims, dict):
                return cls(signed, header, claims)
        raise InvalidToken("it is not a signed JSON Web Token")


class Issuer:
    """Safe to share between threads. Keys are fetched in the background, so that checking a token never waits."""

    def __init__(self, url: str, ca: Path | None = None) -> None:
        self.url = issuer_address(url)
        try:
            tls = ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise InvalidValue(f"cannot load {ca} as PEM certificates: {error.strerror}") from None
        self._pool = urllib3.PoolManager(retries=False, timeout=PATIENCE_SECONDS, ssl_context=tls)
        self.keys: tuple[jwk.Key, ...] = ()
        self._described: dict[str, Any] = {}
        self._failure: str | None = "it has not answered yet"
        self._good_until = self._rested_at = 0.0
        self._fetch: Future[None] | None = None
        self._lock = threading.Lock()

    def renewal(self, token: Token | None = None) -> Future[None] | None:
        """Fetches the keys if they are old or lack the token's. Returns that fetch, where it is worth waiting for."""
        now, is_lacking = time.monotonic(), not (self._keys_for(token) if token else self.keys)
        if now < self._good_until and not is_lacking:
            return None
        with self._lock:
            if self._fetch is None and self._rested_at - now <= (_BURST - 1) * _REST_SECONDS:
                self._rested_at, self._fetch = max(self._rested_at, now) + _REST_SECONDS, Future()
                self._fetch.set_running_or_notify_cancel()  # so that no waiter can cancel it
                threading.Thread(target=self._renew, args=[self._fetch], name="issuer", daemon=True).start()
            return self._fetch if is_lacking or not self._failure else None

    def verify(self, token: Token, audience: str) -> None:
        """Raises InvalidToken, or ServiceUnavailable where the token's key could not be asked for."""
        if token.header.get("alg") not in _ALGORITHMS:
            raise InvalidToken(f"the algorithm {quoted(str(token.header.get('alg')))} is not a public-key signature")
        if not (keys := self._keys_for(token)) and self._failure:
            raise ServiceUnavailable(f"the token cannot be checked, because {self.url} gives no keys; try again later")
        if not any(_is_signed(token, key) for key in keys):
            raise InvalidToken(f"it is not signed with a key of {self.url}")
        try:
            needed: Any = {"iss": {"essential": True, "value": self.url}, "exp": {"essential": True}}
            jwt.JWTClaimsRegistry(leeway=_CLOCK_SKEW_SECONDS, **needed).validate(_registered(token.claims))
        except JoseError as error:
            cause = "it has expired" if error.error == "expired_token" else error.description
            raise InvalidToken(cause) from None
        if token.claims["exp"] <= time.time():
            raise InvalidToken("it has expired")
        audiences = token.claims.get("aud")
        if audience not in (audiences if isinstance(audiences, list) else [audiences]):
            raise InvalidToken(f"its audience (aud) does not include {quoted(audience)}")

    def described(self) -> dict[str, Any]:
        """The discovery document, as the issuer gives it now."""
        status, found = self.ask(f"{self.url.rstrip('/')}/.well-known/openid-configuration")
        if status != 200:
            raise ServiceUnavailable(f"{self.url} has no OpenID Connect discovery document (HTTP status {status})")
        if found.get("issuer") != self.url:
            raise ServiceUnavailable(f"{self.url} calls itself {quoted(str(found.get('issuer')))}; write it just so")
        self._described = found
        return found

    def endpoint(self, name: str) -> str | None:
        url = (self._described or self.described()).get(name)
        if url is not None and not _is_private(url):
            raise ServiceUnavailable(f"the {name} of {self.url} is not an https address")
        return url

    def ask(self, url: str, form: dict[str, str] | None = None, **headers: str) -> tuple[int, dict[str, Any]]:
        """The status, and the JSON object if the reply is one."""
        body, deadline = b"", time.monotonic() + PATIENCE_SECONDS
        posted: dict[str, Any] = {"fields": form, "encode_multipart": False} if form else {}
        try:
            method, headers = "POST" if form else "GET", {"Accept": "application/json", **headers}
            with self._pool.request(method, url, headers=headers, preload_content=False, **posted) as reply:
                while piece := reply.read1(_MAX_REPLY):
                    if len(body := body + piece) > _MAX_REPLY or time.monotonic() > deadline:
                        raise ServiceUnavailable(f"the reply of {self.url} is too long or too slow")
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error.__context__ or error
            raise ServiceUnavailable(f"cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}") from None
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(body), dict):
                return reply.status, found
        return reply.status, {}

    def _keys_for(self, token: Token) -> list[jwk.Key]:
        return [key for key in self.keys if token.header.get("kid") in (None, key.kid)]

    def _renew(self, fetch: Future[None]) -> None:
        try:
            self.keys, self._failure = self._fetched_keys(), None
            self._good_until = time.monotonic() + KEYS_SECONDS
        except GuacsError as error:
            if str(error) != self._failure:
                logger.warning("single sign-on goes by the keys that it has, if any: %s", error)
            self._failure = str(error)
        finally:
            with self._lock:
                self._fetch = None
            fetch.set_result(None)

    def _fetched_keys(self) -> tuple[jwk.Key, ...]:
        self.described()
        status, found = self.ask(url) if (url := self.endpoint("jwks_uri")) else (404, {})
        if status != 200 or not isinstance(found.get("keys"), list):
            raise ServiceUnavailable(f"the jwks_uri of {self.url} gives no keys (HTTP status {status})")
        keys = []
        for each in found["keys"]:
            with suppress(*_MALFORMED):  # a kind of key that we do not know spoils no other
                keys.append(jwk.import_key(each))
        return tuple(keys)


def issuer_address(text: str) -> str:
    if not _is_private(text) or set(text) & set("?#"):
        raise InvalidValue(
            f"{quoted(text)} is not an issuer such as https://sso.example.org/realms/campus; only loopback may use http"
        )
    if "/.well-known/" in text:
        raise InvalidValue(f"write the issuer as {text.partition('/.well-known/')[0]}, without /.well-known")
    return text


def _is_private(url: Any) -> bool:
    """Whether nobody on the way could read or change what is sent there."""
    with suppress(ValueError, TypeError, AttributeError):
        parts = urllib3.util.parse_url(url)
        if parts.host and parts.auth is None and url.isprintable() and " " not in url:
            host = parts.host.strip("[]")
            is_plain = parts.scheme == "http"
            return parts.scheme == "https" or (is_plain and (host == "localhost" or ip_address(host).is_loopback))
    return False


def _is_signed(token: Token, key: jwk.Key) -> bool:
    with suppress(*_MALFORMED):
        return jws.validate_compact(token.signed, key, registry=_REGISTRY)
    return False


def _registered(claims: dict[str, Any]) -> dict[str, Any]:
    return {name: claims[name] for name in ("iss", "exp", "nbf", "iat") if name in claims}
