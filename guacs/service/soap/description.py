"""How the service describes itself: one WSDL document that needs no other, and WS-MetadataExchange."""

from functools import cache
from importlib.resources import files

from lxml import etree

from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.notifications import TOPICS
from guacs.protocol.wire import markup
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import Element, child_text, escape, leaf, tag
from guacs.service.soap.document import Document
from guacs.service.soap.operation import Operation, Reply, Request

_XS = "{http://www.w3.org/2001/XMLSchema}"
_DESCRIPTORS = "http://docs.oasis-open.org/wsrf/rmd-1"
_PACKAGED_ADDRESS = 'location="http://127.0.0.1:8080/guacs"'


def wsdl(address: str) -> str:
    return _self_contained().replace(_PACKAGED_ADDRESS, f'location="{escape(address)}"')


@cache
def _self_contained() -> str:
    definitions = _load("guacs.wsdl")
    types = definitions.findall(f"{{{ns.WSDL}}}types")[0]
    schemas: dict[str, Element] = {}
    _gather(types[0], schemas)
    types[:] = []
    # As text, because moving an element drops the declarations that only its attributes' values use.
    inline = "\n".join(etree.tostring(schema, encoding="unicode") for schema in schemas.values())
    types.text = "@schemas@"
    return etree.tostring(definitions, encoding="unicode").replace("@schemas@", f"\n{inline}\n")


def _gather(schema: Element, schemas: dict[str, Element]) -> None:
    """Add the schemas that this one imports, each after its own imports, and with what it includes in place."""
    for include in schema.findall(f"{_XS}include"):
        schema.extend(child for child in _load(include.get("schemaLocation", "")) if child.tag != f"{_XS}import")
        schema.remove(include)
    for reference in schema.findall(f"{_XS}import"):
        name = reference.attrib.pop("schemaLocation")
        if name not in schemas:
            _gather(imported := _load(name), schemas)
            schemas[name] = imported


def _load(name: str) -> Element:
    return markup.parse((files("guacs.schemas") / name).read_bytes())


def get_metadata(request: Request) -> Reply:
    sections = {ns.WSDL: leaf("mex:Location", f"{request.address}?wsdl"), _DESCRIPTORS: _descriptor(request)}
    wanted = child_text(request.body, "Dialect")
    content = (tag("mex:MetadataSection", xml, Dialect=key) for key, xml in sections.items() if wanted in (None, key))
    return Reply(tag("mex:Metadata", "".join(content), xmlns__mex=ns.MEX))


def _descriptor(request: Request) -> str:
    names = dict.fromkeys([ns.G + JOB_HISTORY, *Document(request).properties, *(ns.G + topic for topic in TOPICS)])
    properties = (
        tag(
            "rmd:Property",
            name=f"p:{name.localname}",
            xmlns__p=name.namespace,
            mutability="mutable",
            modifiability="read-write" if name.localname in TOPICS else "read-only",
        )
        for name in map(etree.QName, names)
    )
    return tag(
        "rmd:MetadataDescriptor", "".join(properties), xmlns__rmd=_DESCRIPTORS, name="Guacs", interface="g:Guacs"
    )


OPERATIONS = [Operation("mex:GetMetadata", get_metadata)]
