"""Requests and responses as XML, for the one who decides."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from lxml import etree

from authz import _xml, names
from authz._selectors import WHOLE_REQUEST
from authz._xml import Element, XmlError, children, flag, grandchildren, name_of, token
from authz.context import Attribute, Decision, DecisionPoint, Obligation, Request, Result, Value

MEDIA_TYPE = "application/xacml+xml"
MAX_DECISIONS = 10_000
MAX_VALUES = 500_000

_LEGACY_CATEGORIES = {
    "Subject": names.SUBJECT,
    "Resource": names.RESOURCE,
    "Action": names.ACTION,
    "Environment": names.ENVIRONMENT,
}


class Question(NamedTuple):
    """A Request document: the individual requests in it or, if it cannot be decided, the result that says why."""

    version: str
    requests: Sequence[Request] = ()
    refusal: Result | None = None

    def answer(self, decision_point: DecisionPoint) -> bytes:
        if self.refusal:
            return write_response([self.refusal], self.version)
        return write_response(decision_point.decide_all(self.requests), self.version, self.requests)


def read_question(data: bytes) -> Question:
    """Raises XmlError only if the data is no XACML Request at all."""
    root = _xml.parse(data)
    version = _xml.version_of(root, _xml.CONTEXT_NAMESPACES, "Request")
    try:
        for fault in _xml.schema_faults(root):
            raise fault
        requests = _individual_requests(root) if version == "3.0" else _legacy_requests(root)
    except XmlError as error:
        return Question(version, refusal=Result(Decision.INDETERMINATE, names.SYNTAX_ERROR, str(error)))
    if flag(root, "CombinedDecision"):
        message = "CombinedDecision is not supported"
        return Question(version, refusal=Result(Decision.INDETERMINATE, names.PROCESSING_ERROR, message))
    return Question(version, requests)


def read_attributes(group: Element, category: str) -> tuple[Attribute, ...]:
    return tuple(
        Attribute(
            category,
            token(attribute, "AttributeId"),
            tuple(Value(token(attribute, "DataType") or token(each, "DataType"), text_of(each)) for each in attribute),
            attribute.get("Issuer"),
            flag(attribute, "IncludeInResult"),
        )
        for attribute in children(group, "Attribute")
    )


def text_of(value: Element) -> str:
    return "".join(value.itertext()) if len(value) else value.text or ""


def _individual_requests(root: Element) -> list[Request]:
    """The Multiple Decision profile: one request for each reference, and for each choice among repeated categories."""
    groups = {each: _read_group(each, token(each, "Category"), "Content") for each in children(root, "Attributes")}
    by_id = {each.get(_xml.XML_ID): each for each in groups}
    selections = []
    for reference in grandchildren(root, "MultiRequests"):
        for each in reference:
            if token(each, "ReferenceId") not in by_id:
                raise XmlError(f"no Attributes element has the xml:id {token(each, 'ReferenceId')!r}", each.sourceline)
        selections.append([by_id[token(each, "ReferenceId")] for each in reference])
    choices = []
    for selection in selections or [list(groups)]:
        by_category: dict[str, list[Request]] = {}
        for element in selection:
            by_category.setdefault(token(element, "Category"), []).append(groups[element])
        choices.append(list(by_category.values()))
    return _expand(choices, flag(root, "ReturnPolicyIdList"))


def _legacy_requests(root: Element) -> list[Request]:
    """Subjects of one category pool their attributes; each Resource is a request of its own."""
    common = [[Request(content=((WHOLE_REQUEST, etree.tostring(root)),))]]
    resources = []
    for element in root:
        category = token(element, "SubjectCategory", _LEGACY_CATEGORIES[name_of(element)])
        group = _read_group(element, category, "ResourceContent")
        if name_of(element) == "Resource":
            resources.append(group)
        else:
            common.append([group])
    return _expand([[*common, resources]], return_policy_ids=False)


def _read_group(element: Element, category: str, content_name: str) -> Request:
    content = [(category, etree.tostring(each, with_tail=False)) for each in grandchildren(element, content_name)]
    return Request(read_attributes(element, category), content=tuple(content))


def _expand(choices: Sequence[Sequence[Sequence[Request]]], return_policy_ids: bool) -> list[Request]:
    if sum(math.prod(map(len, alternatives)) for alternatives in choices) > MAX_DECISIONS:
        raise XmlError(f"the request asks for more than the limit of {MAX_DECISIONS} decisions")
    requests, size = [], 0
    for alternatives in choices:
        for parts in product(*alternatives):
            attributes = tuple(each for part in parts for each in part.attributes)
            size += len(parts) + sum(len(each.values) for each in attributes)
            if size > MAX_VALUES:
                raise XmlError(f"the decisions asked for hold more than the limit of {MAX_VALUES} values in all")
            content = tuple(each for part in parts for each in part.content)
            requests.append(Request(attributes, return_policy_ids, content))
    return requests


def add(parent: Element, name: str, text: str | None = None, /, **attributes: str | None) -> Element:
    """Append an element in the parent's namespace, leaving out the attributes that are None."""
    given = {key: value for key, value in attributes.items() if value is not None}
    child = etree.SubElement(parent, f"{{{_xml.namespace_of(parent)}}}{name}", given)
    child.text = text
    return child


def add_attributes(group: Element, attributes: Iterable[Attribute]) -> None:
    for each in attributes:
        included = str(each.include_in_result).lower()
        element = add(group, "Attribute", AttributeId=each.id, Issuer=each.issuer, IncludeInResult=included)
        for value in each.values:
            add(element, "AttributeValue", value.text, DataType=value.data_type)


def write_response(results: Sequence[Result], version: str, requests: Sequence[Request] = ()) -> bytes:
    namespace = _xml.CONTEXT_NAMESPACES[version]
    root = etree.Element(f"{{{namespace}}}Response", nsmap={None: namespace})
    for position, result in enumerate(results):
        element = add(root, "Result")
        add(element, "Decision", result.decision.value)
        status = add(element, "Status")
        add(status, "StatusCode", Value=result.status)
        if result.message:
            add(status, "StatusMessage", "".join(each if each.isprintable() else " " for each in result.message))
        if version == "3.0":
            _add_details(element, result)
        else:
            _add_legacy_details(element, result, version, requests[position] if len(requests) > 1 else Request())
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _add_details(element: Element, result: Result) -> None:
    for holder_name, name, found in [
        ("Obligations", "Obligation", result.obligations),
        ("AssociatedAdvice", "Advice", result.advice),
    ]:
        if found:
            holder = add(element, holder_name)
            for each in found:
                _add_assignments(add(holder, name, **{f"{name}Id": each.id}), each)
    for category in dict.fromkeys(each.category for each in result.attributes):
        group = add(element, "Attributes", Category=category)
        add_attributes(group, (each for each in result.attributes if each.category == category))
    if result.policies is not None:
        listed = add(element, "PolicyIdentifierList")
        for policy in result.policies:
            add(
                listed,
                "PolicySetIdReference" if policy.is_set else "PolicyIdReference",
                policy.id,
                Version=policy.version,
            )


def _add_legacy_details(element: Element, result: Result, version: str, request: Request) -> None:
    for attribute in request.attributes:
        if (attribute.category, attribute.id) == (names.RESOURCE, names.RESOURCE_ID):
            element.set("ResourceId", attribute.values[0].text)
    if result.obligations:
        namespace = _xml.POLICY_NAMESPACES[version]
        holder = etree.SubElement(element, f"{{{namespace}}}Obligations", nsmap={None: namespace})
        for each in result.obligations:
            _add_assignments(add(holder, "Obligation", ObligationId=each.id, FulfillOn=result.decision.value), each)


def _add_assignments(element: Element, obligation: Obligation) -> None:
    for each in obligation.assignments:
        add(
            element,
            "AttributeAssignment",
            each.value.text,
            AttributeId=each.attribute_id,
            DataType=each.value.data_type,
            Category=each.category,
            Issuer=each.issuer,
        )
