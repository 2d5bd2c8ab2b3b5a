"""The one gate between policy and the service: who is calling, and what view they get."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from authz.context import Decision, Result
from guacs.access.audit import AuditLog
from guacs.access.blanket_rules import decided
from guacs.access.callers.caller import Caller, Credentials
from guacs.access.callers.directory import Directory
from guacs.access.deciders import decider_for
from guacs.access.grants import EVERY_ASK, Ask, grants_of
from guacs.access.settings import AccessSettings
from guacs.protocol.disclosure import Permission
from guacs.protocol.errors import AccessDenied, InvalidValue
from guacs.protocol.view import Action, Grant, View
from guacs.runtime.toml_file import located
from guacs.settings import SETTINGS_FILE
from guacs.site import Site
from guacs.store.database import Database

if TYPE_CHECKING:
    from guacs.access.callers.sign_on import SignOn

_log = logging.getLogger(__name__)

_MAX_CACHED = 50_000
_NOTHING = View()


class Gate:
    """Safe to share between threads."""

    def __init__(self, site: Site) -> None:
        settings = site.settings("access", AccessSettings)
        self._database = site.database
        self.issuers = [each.issuer for each in settings.oidc]
        self._decider = decider_for(site.policies, settings)
        self._directory = Directory(site.database, settings.trusted_proxies, _sign_on(site, settings))
        self._cache: tuple[object, dict[tuple[Caller, Ask], View]] = (None, {})
        self._reported: set[str] = set()
        self.audit = AuditLog(site.database)

    def identify(self, credentials: Credentials) -> Caller:
        return self._directory.identify(credentials)

    def renewal_of_keys(self, token: str) -> Future[None] | None:
        """Where a bearer token's issuer is being asked for its keys, `identify` should wait for this."""
        return self._directory.renewal_of_keys(token)

    def caller_named(self, name: str) -> Caller | None:
        return self._directory.named(name)

    def view(self, caller: Caller, action: Action, property: str) -> View:
        """Empty where nothing is granted. Raises Undecided while a remote decision point gives no answer."""
        ask = (action, property)
        view = self._views().get((caller, ask))
        if view is None:
            return self._decide(caller, [ask])[0] if ask in EVERY_ASK else _NOTHING
        return view

    def require(self, caller: Caller, action: Action, property: str) -> View:
        if view := self.view(caller, action, property):
            return view
        raise AccessDenied(self.explain_refusal(caller, action, property))

    def explain_refusal(self, caller: Caller, action: Action, what: str) -> str:
        refusal = f"may not {'subscribe to' if action == Action.SUBSCRIBE else action} {what}"
        if caller.unrecognised:
            return (
                f"{caller.unrecognised} was not recognised, and an unknown caller {refusal}; "
                "ask the site's administrator for new credentials"
            )
        if caller.is_anonymous:
            return f"an unknown caller {refusal}; show a token (--token or GUACS_TOKEN) or a certificate"
        return (
            f"{caller.name} (role {', '.join(caller.roles)}) {refusal} under this site's policy; "
            "g:Disclosure lists what is allowed"
        )

    def permissions(self, caller: Caller) -> list[Permission]:
        cached = self._views()
        views = {ask: cached[caller, ask] for ask in EVERY_ASK if (caller, ask) in cached}
        if missing := [ask for ask in EVERY_ASK if ask not in views]:
            views.update(zip(missing, self._decide(caller, missing), strict=True))
        return [Permission.of(*ask, views[ask]) for ask in EVERY_ASK if views[ask]]

    def close(self) -> None:
        self.audit.close()
        self._directory.close()
        self._decider.close()

    def _views(self) -> dict[tuple[Caller, Ask], View]:
        epoch, views = self._cache
        if (now := self._decider.epoch()) != epoch or len(views) > _MAX_CACHED:
            views = {}
            self._cache = (now, views)
        return views

    def _decide(self, caller: Caller, asks: Sequence[Ask]) -> list[View]:
        # The cache is taken first, so that an answer from old policies never lands in that of newer ones.
        cached = self._views()
        results = decided(partial(self._decider.decide, caller), asks)
        views = [self._view_of(caller, ask, result) for ask, result in zip(asks, results, strict=True)]
        cached.update({(caller, ask): view for ask, view in zip(asks, views, strict=True)})
        return views

    def _view_of(self, caller: Caller, ask: Ask, result: Result) -> View:
        try:
            if result.decision is not Decision.INDETERMINATE:
                return view_from(grants_of(result, ask), caller, self._database)
            cause = result.message
        except InvalidValue as error:
            cause = str(error)
        report = f"{caller.name} is refused {' '.join(ask)}, because the policy fails: {cause}"
        if report not in self._reported and len(self._reported) < _MAX_CACHED:
            self._reported.add(report)
            _log.warning("%s", report)
        return _NOTHING


def _sign_on(site: Site, settings: AccessSettings) -> "SignOn | None":
    if not settings.oidc:
        return None
    # Other sites never load the cryptography.
    from guacs.access.callers.registry import checked_roles
    from guacs.access.callers.sign_on import SignOn

    with located(f"{site.folder / SETTINGS_FILE}: [[access.oidc]]"):
        checked_roles(site, [role for each in settings.oidc for role in each.every_role])
        return SignOn(settings.oidc)


def view_from(grants: tuple[Grant, ...], caller: Caller, database: Database) -> View:
    """Each caller has a key of its own, so that two partners cannot join their pseudonyms."""
    if any(grant.pseudonyms for grant in grants):
        return View(grants, database.key(f"pseudonyms of {caller.name}"))
    return View(grants)
