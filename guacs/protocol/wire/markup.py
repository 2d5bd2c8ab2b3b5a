"""Safe XML reading, and writing XML as text, which is several times faster than building trees."""

import re
from typing import TypeAlias

from lxml import etree

from guacs.protocol.errors import InvalidValue
from guacs.protocol.wire.namespaces import XSI

Element: TypeAlias = etree._Element

_FORBIDDEN = "\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_forbidden = re.compile(f"[{_FORBIDDEN}]")
_special = re.compile(f'[&<>"\r\n\t{_FORBIDDEN}]')
_REFERENCES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}


def storable(text: str) -> str:
    """The text with U+FFFD for each character that XML cannot carry."""
    return _forbidden.sub("\ufffd", text)


def escape(text: str) -> str:
    """Text that is safe as an element's content or an attribute's value."""
    return _special.sub(_reference, text) if _special.search(text) else text


def _reference(match: re.Match[str]) -> str:
    return _REFERENCES.get(match[0], "\ufffd")


def tag(name: str, content: str = "", /, **attributes: object) -> str:
    """An element around content that is XML already. Attributes that are None are left out; `a__b` is `a:b`."""
    written = "".join(
        f' {key.replace("__", ":")}="{_text(value)}"' for key, value in attributes.items() if value is not None
    )
    return f"<{name}{written}>{content}</{name}>" if content else f"<{name}{written}/>"


def leaf(name: str, value: object, /, **attributes: object) -> str:
    """An element around one value, or nothing where the value is None."""
    return "" if value is None else tag(name, _text(value), **attributes)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def parse(document: bytes, encoding: str | None = None) -> Element:
    """The root of a document that has no DOCTYPE. Nothing outside the document is ever read."""
    try:
        parser = etree.XMLParser(
            encoding=encoding, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        root = etree.fromstring(document, parser)
    except LookupError:
        raise InvalidValue(f"the encoding {encoding} is not known; use UTF-8") from None
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise InvalidValue("the XML is nested deeper than the limit of 256 elements") from None
        if b"<!DOCTYPE" not in document[:4096]:
            raise InvalidValue(f"the XML is not well-formed: {error.msg}") from None
    else:
        if not root.getroottree().docinfo.doctype:
            return root
    raise InvalidValue("the XML has a DOCTYPE, which is not allowed; remove it")


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[0][1:]


def child_text(element: Element, name: str) -> str | None:
    """The trimmed text of the child with that local name, in any namespace."""
    return (element.findtext(f"{{*}}{name}") or "").strip() or None


def is_true(text: str | None) -> bool:
    return (text or "").strip() in ("true", "1")


def is_nil(element: Element) -> bool:
    return is_true(element.get(f"{{{XSI}}}nil"))
