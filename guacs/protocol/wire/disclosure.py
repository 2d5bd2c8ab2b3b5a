"""A caller's permissions as XML."""

from guacs.protocol.disclosure import Disclosure, Permission
from guacs.protocol.properties import ACTIONS
from guacs.protocol.record import FIELD
from guacs.protocol.view import Action
from guacs.protocol.wire.markup import Element, is_true, leaf, tag
from guacs.protocol.wire.namespaces import G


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
        stamp=disclosure.stamp,
        user=disclosure.user,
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
        element.get("stamp"),
        element.get("user"),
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
