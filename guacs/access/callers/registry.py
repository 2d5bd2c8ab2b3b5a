"""Add, change and remove a site's callers, refusing whatever would be ambiguous or could never work."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from authz import names
from authz.engine import Engine, load
from authz.errors import PolicyError
from guacs.access.callers.caller import DEFAULT_ROLE, origin
from guacs.access.callers.directory import caller_of
from guacs.access.callers.subjects import parse_subject
from guacs.access.callers.tokens import digest, new_token
from guacs.access.checks import roles_in
from guacs.access.settings import AccessSettings, parse_network
from guacs.access.tools.review import handicaps
from guacs.access.tools.upgrading import pending
from guacs.protocol.disclosure import ANONYMOUS, SIGNED_ON
from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELD
from guacs.site import Site
from guacs.store import audit, callers, projects, revocations
from guacs.store.callers import Registration

_MAX_NAME = 128  # a caller's name is the Source of events that give none


def add(site: Site, name: str, *, with_token: bool = True, **details: Any) -> str | None:
    """The new token. `details` are the roles, login, notify, subjects and networks."""
    name = name.strip()
    if not name or not name.isprintable() or len(name) > _MAX_NAME:
        raise InvalidValue(f"a caller's name is one line of 1 to {_MAX_NAME} characters, unlike {quoted(name)}")
    if name.casefold() == ANONYMOUS:
        raise InvalidValue(f"the name {ANONYMOUS} stands for every unknown caller; choose another")
    if name.casefold().startswith(SIGNED_ON):
        raise InvalidValue(f"names that begin with {SIGNED_ON} are those of single sign-on; choose another")
    token = new_token() if with_token else None
    cleaned = _cleaned(site, details)
    registration = Registration(name, token_digest=token and digest(token), **cleaned)
    with _changing(site) as connection:
        for other in callers.registrations(connection):
            if other.casefold() == name.casefold():
                raise GuacsError(f"the caller {other} exists; use `guacs caller rotate`, `change` or `remove`")
        _save(connection, registration)
        audit.record_command(connection, "caller add", _described(name, cleaned))
    return token


def change(site: Site, name: str, **details: Any) -> None:
    cleaned = _cleaned(site, details)
    with _changing(site) as connection:
        _save(connection, replace(registered(connection, name), **cleaned))
        audit.record_command(connection, "caller change", _described(name, cleaned))


def rotate(site: Site, name: str) -> str:
    token = new_token()
    with _changing(site) as connection:
        _save(connection, replace(registered(connection, name), token_digest=digest(token)))
        audit.record_command(connection, "caller rotate", name)
    return token


def remove(site: Site, name: str) -> None:
    with _changing(site) as connection:
        callers.remove(connection, registered(connection, name).name)
        audit.record_command(connection, "caller remove", name)


def misgivings(site: Site, name: str) -> list[str]:
    """Why this caller may get less than was meant, such as a role that needs --user."""
    if site.settings("access", AccessSettings).decision_point:
        return ["the decision point is remote, so the roles were not checked"]
    with site.database.read() as connection:
        caller = caller_of(registered(connection, name), projects.by_lead(connection))
    return [problem.cause for problem in handicaps(_policies(site), caller, site.policies)]


def registered(connection: Connection, name: str) -> Registration:
    everyone = callers.registrations(connection)
    if name not in everyone:
        advice = suggestion(name, everyone) if everyone else "`guacs caller add` makes the first"
        raise GuacsError(f"there is no caller {quoted(name)}; {advice}")
    return everyone[name]


@contextmanager
def _changing(site: Site) -> Iterator[Connection]:
    with callers.changing(site.database) as connection:
        yield connection
    revocations.save(site.database, site.folder)


def _save(connection: Connection, new: Registration) -> None:
    if not (new.token_digest or new.subjects or new.networks):
        raise GuacsError(f"with no token, {new.name} needs a --subject or a --network to be recognised by")
    marks = {mark.casefold(): mark for mark in (*new.subjects, *new.networks)}
    for other in callers.registrations(connection).values():
        for mark in (*other.subjects, *other.networks):
            if other.name != new.name and mark.casefold() in marks:
                raise GuacsError(f"{mark} already identifies the caller {other.name}")
    callers.save(connection, new)


def _described(name: str, details: dict[str, Any]) -> str:
    texts = {key: " ".join(value) if isinstance(value, tuple) else value for key, value in details.items()}
    return "; ".join([name, *(f"{key}: {text or 'none'}" for key, text in texts.items())])


def _cleaned(site: Site, details: dict[str, Any]) -> dict[str, Any]:
    """An empty text clears a detail."""
    cleaned: dict[str, Any] = {}
    readers = {"notify": _notify_address, "subjects": parse_subject, "networks": _network}
    for key, read in readers.items():
        if key in details:
            cleaned[key] = tuple(dict.fromkeys(read(text.strip()) for text in details[key] if text.strip()))
    if "login" in details:
        cleaned["login"] = FIELD["UserName"].parse(details["login"])
    if "roles" in details:
        cleaned["roles"] = checked_roles(site, details["roles"])
    return cleaned


def checked_roles(site: Site, typed: Iterable[str]) -> tuple[str, ...]:
    roles = tuple(dict.fromkeys(role for text in typed for role in re.split(r"\s*,\s*", text.strip())))
    if site.settings("access", AccessSettings).decision_point:
        return roles  # the policies are elsewhere
    known = dict.fromkeys([*roles_in(_policies(site)), DEFAULT_ROLE])
    for role in roles:
        if role not in known:
            is_new = role in pending(site.policies)
            advice = "`guacs policy upgrade` adds it" if is_new else suggestion(role, known)
            raise InvalidValue(f"no policy in {site.policies} names the role {quoted(role)}; {advice}")
    return roles


def _policies(site: Site) -> Engine:
    try:
        return load(site.policies, combine=names.DENY_OVERRIDES)
    except PolicyError as error:
        raise GuacsError(f"the roles cannot be checked, because the policies are refused:\n{error}") from None


def _notify_address(text: str) -> str:
    if origin(text) is None:
        # The text is not repeated, since it may hold a password.
        raise InvalidValue("--notify takes an address such as https://host.example:8443, with no user or password")
    return text


def _network(text: str) -> str:
    return str(parse_network(text))
