"""What a site tells a caller about that caller's own view."""

from dataclasses import dataclass, field

from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.record import FIELD
from guacs.protocol.view import Action, View

ANONYMOUS = "anonymous"  # every unknown caller; no registered one may have this name
SIGNED_ON = "oidc:"  # begins the name of everyone who came by single sign-on, and of no caller that is added


def signed_on_name(issuer: str, user: str) -> str:
    """An issuer's address has no #, so no two people share a name."""
    return f"{SIGNED_ON}{issuer}#{user}"


def signed_on_user(caller: str) -> str | None:
    return caller.partition("#")[2] if caller.startswith(SIGNED_ON) else None


@dataclass(frozen=True)
class Permission:
    """One thing that the caller may do. The row rules themselves stay with the site."""

    action: Action
    property: str
    fields: tuple[str, ...] = ()
    pseudonyms: tuple[str, ...] = ()
    row_rules: bool = False

    @classmethod
    def of(cls, action: Action, name: str, view: View) -> "Permission":
        fields = tuple(each for each in FIELD if each in view.fields)
        return cls(action, name, fields, tuple(f for f in fields if f in view.pseudonyms), view.has_row_rules)


@dataclass(frozen=True)
class Disclosure:
    """`stamp` changes when records that the caller was given earlier may no longer be theirs to see.

    `user` is the caller's own login at the site, if it has one.
    """

    site: str
    caller: str
    timezone: str
    currency: str | None
    permissions: tuple[Permission, ...]
    stamp: str | None = field(default=None, compare=False)
    user: str | None = None

    def permission(self, action: Action = Action.READ, name: str = JOB_HISTORY) -> Permission | None:
        return next((each for each in self.permissions if (each.action, each.property) == (action, name)), None)
