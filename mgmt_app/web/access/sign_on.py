"""The console as a client of an OpenID Connect issuer: the code flow with PKCE, refreshing, and logging out."""

import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import quote_plus, urlencode

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied, GuacsError, ServiceUnavailable, quoted
from guacs.runtime.oidc import PATIENCE_SECONDS, InvalidToken, Issuer, Token

_REFRESH_AHEAD_SECONDS = 60
_RETRY_SECONDS = 5


@dataclass(frozen=True)
class OidcClient:
    """Without an `issuer`, it is the first that the home site trusts."""

    id: str
    secret: str | None = field(default=None, repr=False)
    issuer: str | None = None
    ca: Path | None = None
    scope: str = "openid profile"


@dataclass(frozen=True)
class Attempt:
    """What a browser keeps between leaving for the issuer and coming back."""

    redirect_uri: str
    target: str
    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)


class SignOn:
    def __init__(self, client: OidcClient, site: Client) -> None:
        self._client, self._site = client, site
        if client.issuer:
            self.issuer = Issuer(client.issuer, client.ca)

    @cached_property
    def issuer(self) -> Issuer:
        """Learnt at the first login, so that the console starts while the site is away."""
        if not (issuers := self._site.connection.issuers()):
            raise GuacsError(f"{self._site.url} has no single sign-on; its guacs.toml needs an [[access.oidc]] table")
        return Issuer(issuers[0], self._client.ca)

    def login_address(self, attempt: Attempt) -> str:
        self.issuer.described()  # so that we can say that it is away, where the browser could not
        return _address(
            self._endpoint("authorization_endpoint"),
            response_type="code",
            client_id=self._client.id,
            scope=" ".join(dict.fromkeys(["openid", *self._client.scope.split()])),
            redirect_uri=attempt.redirect_uri,
            state=attempt.state,
            nonce=attempt.nonce,
            code_challenge=urlsafe_b64encode(sha256(attempt.verifier.encode()).digest()).decode().rstrip("="),
            code_challenge_method="S256",
        )

    def redeem(self, attempt: Attempt, code: str) -> "Tokens":
        granted = self.grant(
            "authorization_code", code=code, redirect_uri=attempt.redirect_uri, code_verifier=attempt.verifier
        )
        identity = Token.read(str(granted.get("id_token", "")))
        if fetch := self.issuer.renewal(identity):
            wait([fetch], PATIENCE_SECONDS)
        self.issuer.verify(identity, self._client.id)
        if identity.claims.get("nonce") != attempt.nonce or identity.claims.get("azp") not in (None, self._client.id):
            raise InvalidToken("it was made for another login")
        return Tokens(self, granted)

    def grant(self, kind: str, **proof: str) -> dict[str, Any]:
        status, reply = self._post(self._endpoint("token_endpoint"), grant_type=kind, **proof)
        if status == 200 and isinstance(reply.get("access_token"), str):
            return reply
        if status in (400, 401, 403) and "error" in reply:
            raise AccessDenied(
                f"{self.issuer.url} refuses: {quoted(str(reply.get('error_description') or reply['error']))}"
            )
        raise ServiceUnavailable(f"{self.issuer.url} gives no token (HTTP status {status})")

    def logout_address(self, tokens: "Tokens | None", back: str) -> str | None:
        """Where the browser ends its session at the issuer. Raises ServiceUnavailable while that is away."""
        self.issuer.described()
        if tokens and tokens.refresh and (revocation := self.issuer.endpoint("revocation_endpoint")):
            self._post(revocation, token=tokens.refresh, token_type_hint="refresh_token")
        hint = {"id_token_hint": tokens.identity} if tokens else {}
        url = self.issuer.endpoint("end_session_endpoint")
        return url and _address(url, client_id=self._client.id, post_logout_redirect_uri=back, **hint)

    def _endpoint(self, name: str) -> str:
        if not (url := self.issuer.endpoint(name)):
            raise GuacsError(f"{self.issuer.url} has no {name}")
        return url

    def _post(self, url: str, **form: str) -> tuple[int, dict[str, Any]]:
        if not self._client.secret:
            return self.issuer.ask(url, {**form, "client_id": self._client.id})
        pair = f"{quote_plus(self._client.id)}:{quote_plus(self._client.secret)}"
        return self.issuer.ask(url, form, Authorization=f"Basic {b64encode(pair.encode()).decode()}")


class Tokens:
    """One person's. Threads take turns to refresh them, since an issuer may take each refresh token only once."""

    def __init__(self, sign_on: SignOn, granted: dict[str, Any]) -> None:
        self._sign_on, self._lock = sign_on, Lock()
        self.identity = self.refresh = self._access = ""
        self._expires = self._refresh_at = 0.0
        self._failure: str | None = None
        self._take(granted)

    def access(self) -> str:
        """Raises AccessDenied once the issuer has ended the login, and ServiceUnavailable while it is away."""
        with self._lock:
            if self.refresh and time.time() >= self._refresh_at:
                try:
                    self._take(self._sign_on.grant("refresh_token", refresh_token=self.refresh))
                except ServiceUnavailable as error:
                    self._failure, self._refresh_at = str(error), time.time() + _RETRY_SECONDS
            if self._failure and time.time() >= self._expires:
                raise ServiceUnavailable(f"your login cannot be renewed now: {self._failure}")
            return self._access

    def _take(self, granted: dict[str, Any]) -> None:
        self._access = granted["access_token"]
        self.identity = str(granted.get("id_token") or self.identity)
        self.refresh = str(granted.get("refresh_token") or self.refresh)
        seconds = 2.0 * _REFRESH_AHEAD_SECONDS
        with suppress(KeyError, TypeError, ValueError):
            seconds = float(granted["expires_in"])
        self._expires = time.time() + seconds - 1  # an issuer counts whole seconds
        self._refresh_at = self._expires - min(_REFRESH_AHEAD_SECONDS, seconds / 2)
        self._failure = None


def _address(endpoint: str, **parameters: str) -> str:
    return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(parameters)}"
