"""Requests and responses as XACML 3.0 XML, for the one who asks."""

from collections.abc import Sequence
from dataclasses import replace

from lxml import etree

from authz import _xml, names
from authz._context_xml import add, add_attributes, read_attributes, text_of
from authz._selectors import WHOLE_REQUEST
from authz._xml import Element, XmlError, children, grandchildren, name_of, token
from authz.context import Assignment, Attribute, Decision, Obligation, PolicyIdentifier, Request, Result, Value

# Results may come in any order, so each request carries its position and asks to have it back.
_POSITION = "urn:guacs:authz:position"


def write_requests(requests: Sequence[Request]) -> bytes:
    listing = str(any(each.return_policy_ids for each in requests)).lower()
    root = etree.Element(
        f"{{{_xml.XACML_3}}}Request", ReturnPolicyIdList=listing, CombinedDecision="false", nsmap={None: _xml.XACML_3}
    )
    ids: dict[object, str] = {}
    try:
        references = [_add_groups(root, request, position, ids) for position, request in enumerate(requests)]
    except ValueError:
        raise XmlError("a request holds a character that XML cannot carry") from None
    if len(requests) > 1:
        holder = add(root, "MultiRequests")
        for group_ids in references:
            reference = add(holder, "RequestReference")
            for group_id in group_ids:
                add(reference, "AttributesReference", ReferenceId=group_id)
    return etree.tostring(root, encoding="UTF-8")


def _add_groups(root: Element, request: Request, position: int, ids: dict[object, str]) -> list[str]:
    """Write the request's categories, except those that an earlier request shares, and give their ids."""
    marker = Attribute(_POSITION, _POSITION, (Value(names.INTEGER, str(position)),), include_in_result=True)
    attributes = [each for each in (*request.attributes, marker) if each.values]
    contents = {category: content for category, content in request.content if category != WHOLE_REQUEST}
    group_ids = []
    for category in dict.fromkeys([*(each.category for each in attributes), *contents]):
        members = tuple(each for each in attributes if each.category == category)
        key = (category, members, contents.get(category))
        if key not in ids:
            ids[key] = f"g{len(ids)}"
            group = add(root, "Attributes", Category=category)
            group.set(_xml.XML_ID, ids[key])
            if category in contents:
                add(group, "Content").append(_xml.parse(contents[category]))
            add_attributes(group, members)
        group_ids.append(ids[key])
    return group_ids


def read_results(data: bytes, requests: Sequence[Request]) -> list[Result]:
    root = _xml.parse(data)
    _xml.version_of(root, {"3.0": _xml.XACML_3}, "Response")
    for fault in _xml.schema_faults(root):
        raise fault
    results = [_result(each) for each in root]
    by_position = {
        each.values[0].text.strip(): result for result in results for each in result.attributes if each.id == _POSITION
    }
    if not by_position and len(results) == 1 and results[0].decision is Decision.INDETERMINATE:
        return results * len(requests)  # the document as a whole was refused
    if len(results) != len(requests) or by_position.keys() != set(map(str, range(len(requests)))):
        raise XmlError(f"its {len(results)} results do not answer the {len(requests)} requests")
    return [_as_asked(by_position[str(position)], request) for position, request in enumerate(requests)]


def _as_asked(result: Result, request: Request) -> Result:
    attributes = tuple(each for each in result.attributes if each.id != _POSITION)
    return replace(result, attributes=attributes, policies=result.policies if request.return_policy_ids else None)


def _result(element: Element) -> Result:
    code = element.find("{*}Status/{*}StatusCode")
    policies = tuple(
        PolicyIdentifier(text_of(each).strip(), token(each, "Version"), name_of(each) == "PolicySetIdReference")
        for each in grandchildren(element, "PolicyIdentifierList")
    )
    groups = children(element, "Attributes")
    return Result(
        Decision(element.findtext("{*}Decision", "")),
        names.OK if code is None else token(code, "Value"),
        element.findtext("{*}Status/{*}StatusMessage", ""),
        obligations=tuple(map(_obligation, grandchildren(element, "Obligations"))),
        advice=tuple(map(_obligation, grandchildren(element, "AssociatedAdvice"))),
        attributes=tuple(each for group in groups for each in read_attributes(group, token(group, "Category"))),
        policies=policies,
    )


def _obligation(element: Element) -> Obligation:
    assignments = tuple(
        Assignment(
            token(each, "AttributeId"),
            Value(token(each, "DataType"), text_of(each)),
            each.get("Category"),
            each.get("Issuer"),
        )
        for each in element
    )
    return Obligation(token(element, f"{name_of(element)}Id"), assignments)
