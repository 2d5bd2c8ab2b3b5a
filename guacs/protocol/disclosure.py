"""What a site tells a caller about that caller's own view."""

from dataclasses import dataclass

from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.markup import Element, is_true, leaf, tag
from guacs.protocol.namespaces import G
from guacs.protocol.properties import ACTIONS
from guacs.protocol.record import FIELD
from guacs.protocol.view import Action, View

ANONYMOUS = "anonymous"  # every unknown caller; no registered one may have this name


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
        fields = tuple(field for field in FIELD if field in view.fields)
        return cls(action, name, fields, tuple(f for f in fields if f in view.pseudonyms), view.has_row_rules)


@dataclass(frozen=True)
class Disclosure:
    site: str
    caller: str
    timezone: str
    currency: str | None
    permissions: tuple[Permission, ...]

    def permission(self, action: Action = Action.READ, name: str = JOB_HISTORY) -> Permission | None:
        return next((each for each in self.permissions if (each.action, each.property) == (action, name)), None)


def disclosure_xml(disclosure: Disclosure) -> str:
    permissions = (
        tag(
            "g:Permission",
            "".join(leaf("g:Field", name, pseudonym=name in each.pseudonyms or None) for name in each.fields),
            action=each.action,
            property=each.property,
            rowRules=each.row_rules,
        )
        for each in disclosure.permissions
    )
    return tag(
        "g:Disclosure",
        "".join(permissions),
        site=disclosure.site,
        caller=disclosure.caller,
        timeZone=disclosure.timezone,
        currency=disclosure.currency,
    )


def _read_permission(element: Element) -> Permission:
    fields = [field for field in element.iterchildren(f"{G}Field") if field.text in FIELD]
    return Permission(
        Action(element.get("action", "")),
        element.get("property", ""),
        tuple(field.text or "" for field in fields),
        tuple(field.text or "" for field in fields if is_true(field.get("pseudonym"))),
        is_true(element.get("rowRules")),
    )


def read_disclosure(element: Element) -> Disclosure:
    permissions = tuple(
        _read_permission(each)
        for each in element.iterchildren(f"{G}Permission")
        if each.get("action") in ACTIONS.get(each.get("property", ""), ())
    )
    return Disclosure(
        element.get("site", ""),
        element.get("caller", ""),
        element.get("timeZone", "UTC"),
        element.get("currency"),
        permissions,
    )
