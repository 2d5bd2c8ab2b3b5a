"""Tokens: 256 random bits, so a fast digest is enough to store. The prefix lets logs and scanners spot one."""

import hashlib
import re
import secrets

_PREFIX = "guacs_"
_TOKEN = re.compile(rf"{_PREFIX}[\w-]{{30,}}|\beyJ[\w-]{{10,}}\.[\w.-]{{10,}}")  # or a JSON Web Token


def new_token() -> str:
    return _PREFIX + secrets.token_urlsafe(32)


def digest(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


def bearer_in(authorization: str) -> str | None:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def is_signed(token: str) -> bool:
    """By its look alone. A token of the site's own has no dot."""
    return "." in token


def without_tokens(text: str) -> str:
    return _TOKEN.sub("[token]", text)
