"""Parse XML safely and check it against the schemas in `authz/schemas`."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from lxml import etree

if TYPE_CHECKING:
    import xmlschema

Element = etree._Element

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64

XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
XACML_3 = "urn:oasis:names:tc:xacml:3.0:core:schema:wd-17"
POLICY_NAMESPACES = {
    "3.0": XACML_3,
    "2.0": "urn:oasis:names:tc:xacml:2.0:policy:schema:os",
    "1.1": "urn:oasis:names:tc:xacml:1.0:policy",
}
CONTEXT_NAMESPACES = {
    "3.0": XACML_3,
    "2.0": "urn:oasis:names:tc:xacml:2.0:context:schema:os",
    "1.1": "urn:oasis:names:tc:xacml:1.0:context",
}
_SCHEMA_FILES = {
    XACML_3: "xacml-3.0.xsd",
    POLICY_NAMESPACES["2.0"]: "policy-2.0.xsd",
    POLICY_NAMESPACES["1.1"]: "policy-1.1.xsd",
    CONTEXT_NAMESPACES["2.0"]: "request-2.0.xsd",
    CONTEXT_NAMESPACES["1.1"]: "request-1.1.xsd",
}
_MAX_FAULTS = 20


class XmlError(Exception):
    def __init__(self, cause: str, line: int | None = 0) -> None:
        self.cause = cause
        self.line = line or 0
        super().__init__(f"line {line}: {cause}" if line else cause)


def read_bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise XmlError(f"cannot be read: {error.strerror}") from None


def parse(data: bytes) -> Element:
    if len(data) > MAX_BYTES:
        raise XmlError(f"the document is larger than the limit of {MAX_BYTES // 2**20} MiB")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise XmlError(f"not well-formed XML: {error.msg}", error.lineno or 1) from None
    if root.getroottree().docinfo.doctype:
        raise XmlError("a DOCTYPE is not allowed; remove it", 1)
    for too_deep in root.xpath("/*" * (MAX_DEPTH + 1)):
        raise XmlError(f"elements are nested deeper than the limit of {MAX_DEPTH}", too_deep.sourceline)
    return root


def version_of(root: Element, namespaces: dict[str, str], *expected: str) -> str:
    """The XACML version of a document that must have one of the expected root elements."""
    for version, namespace in namespaces.items():
        if namespace_of(root) == namespace and name_of(root) in expected:
            return version
    raise XmlError(
        f"expected an XACML {' or '.join(expected)}, as in namespace {XACML_3}, "
        f"but found {name_of(root)} in {namespace_of(root) or 'no namespace'}",
        root.sourceline,
    )


def schema_faults(root: Element) -> list[XmlError]:
    # libxml2 passes a good document far faster; xmlschema finds every fault in a bad one.
    if _quick_schema(namespace_of(root)).validate(root):
        return []
    return list(islice(_explained_faults(root), _MAX_FAULTS))


def _explained_faults(root: Element) -> Iterator[XmlError]:
    from xmlschema import XMLSchemaException

    try:
        for error in _thorough_schema(namespace_of(root)).iter_errors(root):  # type: ignore[arg-type]
            child = getattr(error, "invalid_child", None)
            element = next(each for each in (child, error.elem, root) if isinstance(each, Element))
            reason = re.sub(r"\{urn:[^}]*\}", "", error.reason or error.message)
            yield XmlError(f"{name_of(element)}: {reason}", element.sourceline)
    except XMLSchemaException as failure:  # an unknown xsi:type is raised, not reported
        yield XmlError(f"cannot be checked against the schema: {failure}", root.sourceline)


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[0][1:]


def children(element: Element, *names: str) -> list[Element]:
    return [child for child in element if name_of(child) in names]


def grandchildren(element: Element, name: str) -> list[Element]:
    return [each for child in children(element, name) for each in child]


def token(element: Element, attribute: str, default: str = "") -> str:
    return element.get(attribute, default).strip()


def flag(element: Element, attribute: str) -> bool:
    return token(element, attribute) in ("true", "1")


@cache
def _quick_schema(namespace: str) -> etree.XMLSchema:
    return etree.XMLSchema(file=str(_schema_file(namespace)))


@cache
def _thorough_schema(namespace: str) -> "xmlschema.XMLSchema":
    import xmlschema

    return xmlschema.XMLSchema(_schema_file(namespace), allow="local")


def _schema_file(namespace: str) -> Path:
    return Path(__file__).with_name("schemas") / _SCHEMA_FILES[namespace]
