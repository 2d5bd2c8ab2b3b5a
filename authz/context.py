"""Requests, results, and the protocol that every decision point satisfies."""

import base64
import datetime as dt
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address
from typing import Protocol, Self

from authz import names
from authz.errors import Source


@dataclass(frozen=True, slots=True)
class Value:
    """A value as XACML writes it, such as `Value(names.X500_NAME, "CN=Ana,O=UFCG")`."""

    data_type: str
    text: str


@dataclass(frozen=True, slots=True)
class Attribute:
    category: str
    id: str
    values: tuple[Value, ...]
    issuer: str | None = None
    include_in_result: bool = False


@dataclass(frozen=True, slots=True)
class Request:
    """One question. Requests are hashable, so they can key a cache.

    `content` pairs a category with the XML that attribute selectors search.
    """

    attributes: tuple[Attribute, ...] = ()
    return_policy_ids: bool = False
    content: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def of(
        cls,
        *,
        subject: Mapping[str, object] | None = None,
        resource: Mapping[str, object] | None = None,
        action: Mapping[str, object] | None = None,
        environment: Mapping[str, object] | None = None,
    ) -> Self:
        """Build a request from attribute ids and Python values.

        A value is a str, bool, int, float, bytes, date, time, datetime, timedelta, IP address or `Value`.
        A list, tuple or set of them is a bag; None and an empty bag leave the attribute out.
        """
        given = {names.SUBJECT: subject, names.RESOURCE: resource, names.ACTION: action, names.ENVIRONMENT: environment}
        return cls(
            tuple(
                Attribute(category, attribute_id, values)
                for category, attributes in given.items()
                if attributes
                for attribute_id, value in attributes.items()
                if (values := _bag(value))
            )
        )


class Decision(StrEnum):
    PERMIT = "Permit"
    DENY = "Deny"
    NOT_APPLICABLE = "NotApplicable"
    INDETERMINATE = "Indeterminate"


@dataclass(frozen=True, slots=True)
class Assignment:
    attribute_id: str
    value: Value
    category: str | None = None
    issuer: str | None = None


@dataclass(frozen=True, slots=True)
class Obligation:
    """An obligation or a piece of advice. Only an embedded engine knows its source."""

    id: str
    assignments: tuple[Assignment, ...] = ()
    source: Source | None = field(default=None, compare=False)

    def texts(self, attribute_id: str) -> tuple[str, ...]:
        """The text of every value assigned to one attribute."""
        return tuple(each.value.text for each in self.assignments if each.attribute_id == attribute_id)


@dataclass(frozen=True, slots=True)
class DecidingRule:
    id: str
    policy_id: str
    source: Source


@dataclass(frozen=True, slots=True)
class PolicyIdentifier:
    id: str
    version: str
    is_set: bool


@dataclass(frozen=True, slots=True)
class Result:
    """The answer to one request.

    `rules` are those whose effect, or whose error, led to the decision; only an embedded engine knows them.
    `attributes` and `policies` are filled when the request asks for them.
    """

    decision: Decision
    status: str = names.OK
    message: str = ""
    obligations: tuple[Obligation, ...] = ()
    advice: tuple[Obligation, ...] = ()
    rules: tuple[DecidingRule, ...] = field(default=(), compare=False)
    attributes: tuple[Attribute, ...] = ()
    policies: tuple[PolicyIdentifier, ...] | None = None


class DecisionPoint(Protocol):
    """Answers requests and never raises: whatever goes wrong is an Indeterminate result."""

    def decide(self, request: Request) -> Result: ...

    def decide_all(self, requests: Iterable[Request]) -> Sequence[Result]:
        """One result for each request, in order, all from the same policies."""


def _bag(given: object) -> tuple[Value, ...]:
    if given is None:
        return ()
    if isinstance(given, list | tuple | set | frozenset):
        return tuple(map(_value, given))
    return (_value(given),)


def _value(given: object) -> Value:
    match given:
        case str():
            return Value(names.STRING, str(given))
        case Value():
            return given
        case bool():
            return Value(names.BOOLEAN, str(given).lower())
        case int():
            return Value(names.INTEGER, str(given))
        case float():
            return Value(names.DOUBLE, "NaN" if math.isnan(given) else repr(given).upper())
        case bytes():
            return Value(names.BASE64_BINARY, base64.b64encode(given).decode())
        case dt.datetime():
            return Value(names.DATE_TIME, given.isoformat())
        case dt.date():
            return Value(names.DATE, given.isoformat())
        case dt.time():
            return Value(names.TIME, given.isoformat())
        case dt.timedelta():
            seconds = Decimal(given // dt.timedelta(microseconds=1)).scaleb(-6)
            return Value(names.DAY_TIME_DURATION, f"{'-' if seconds < 0 else ''}PT{abs(seconds):f}S")
        case IPv4Address():
            return Value(names.IP_ADDRESS, str(given))
        case IPv6Address():
            return Value(names.IP_ADDRESS, f"[{given}]")
    raise TypeError(f"a {type(given).__name__} has no XACML data type; pass Value(data_type, text)")
