"""Read a request's SOAP envelope: its version, its generation of the standards, and its headers."""

import uuid
from dataclasses import dataclass, field

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import Element, child_text, is_true, leaf, local_name, namespace_of
from guacs.protocol.wire.soap import DRAFT, FINAL, SOAP_VERSIONS, Generation, Soap
from guacs.service.soap.faults import Refusal

ADDRESSING = (ns.WSA, ns.DRAFT_WSA, ns.SUBMITTED_WSA)
_OUR_HEADERS = ("NoNotify", "ResourceKey", "Selection")
_OUR_ROLES = (
    None,
    "http://schemas.xmlsoap.org/soap/actor/next",
    f"{ns.SOAP12}/role/next",
    f"{ns.SOAP12}/role/ultimateReceiver",
)
_DRAFT_NAMESPACES = frozenset(DRAFT.namespaces.values())


@dataclass
class Envelope:
    soap: Soap
    body: Element
    headers: list[Element] = field(default_factory=list)
    # The subscription or pull point that the URL names
    addressed: str | None = None

    @classmethod
    def read(cls, root: Element, addressed: str | None) -> "Envelope":
        soap = next((each for each in SOAP_VERSIONS.values() if root.tag == f"{{{each.namespace}}}Envelope"), None)
        if soap is None:
            code = "VersionMismatch" if local_name(root) == "Envelope" else "Client"
            message = f"the request is {quoted(str(root.tag))}, not a SOAP 1.1 or 1.2 Envelope"
            raise Refusal("g:InvalidRequestFault", message, code=code)
        bodies = root.findall(f"{{{soap.namespace}}}Body/*")
        if len(bodies) != 1:
            raise InvalidValue(f"the SOAP Body must hold one operation, and holds {len(bodies)}")
        return cls(soap, bodies[0], root.findall(f"{{{soap.namespace}}}Header/*"), addressed)

    @property
    def generation(self) -> Generation:
        return DRAFT if namespace_of(self.body) in _DRAFT_NAMESPACES else FINAL

    @property
    def addressing(self) -> str | None:
        """The WS-Addressing that the request speaks, if any."""
        return next((namespace for each in self.headers if (namespace := namespace_of(each)) in ADDRESSING), None)

    def header(self, name: str, namespace: str | None = ns.GUACS) -> Element | None:
        return next((each for each in self.headers if each.tag == f"{{{namespace}}}{name}"), None)

    def header_text(self, name: str, namespace: str | None = ns.GUACS) -> str | None:
        header = self.header(name, namespace)
        return None if header is None else (header.text or "").strip() or None

    def check_headers(self) -> None:
        soap = f"{{{self.soap.namespace}}}"
        for header in self.headers:
            namespace, name = namespace_of(header), local_name(header)
            if namespace == ns.GUACS and name not in _OUR_HEADERS:
                problem = f"the header g:{name} is not known; {suggestion(name, _OUR_HEADERS)}"
            elif namespace not in (ns.GUACS, ns.WSSE, *ADDRESSING) and is_true(header.get(f"{soap}mustUnderstand")):
                problem = f"the header {quoted(name)} of {quoted(namespace)} must be understood, and is not known"
            else:
                continue
            if header.get(f"{soap}actor", header.get(f"{soap}role")) in _OUR_ROLES:
                raise Refusal("g:InvalidRequestFault", problem, code="MustUnderstand")
        for name in ("ReplyTo", "FaultTo"):
            header_or_none = self.header(name, self.addressing)
            address = None if header_or_none is None else child_text(header_or_none, "Address")
            if address and not address.endswith(("/anonymous", "/addressing/none")):
                raise InvalidValue(f"{name} is {quoted(address)}, but replies go only to the anonymous address")

    def username_token(self) -> tuple[str | None, str | None]:
        security = self.header("Security", ns.WSSE)
        token = None if security is None else security.find(f"{{{ns.WSSE}}}UsernameToken")
        if token is None:
            return None, None
        password = token.find(f"{{{ns.WSSE}}}Password")
        if password is not None and password.get("Type", "").endswith("PasswordDigest"):
            raise InvalidValue("tokens are stored hashed, so a PasswordDigest cannot be checked; send PasswordText")
        return child_text(token, "Username"), child_text(token, "Password")

    def resource_key(self) -> str:
        """The subscription or pull point meant, in any of the ways that stacks name one."""
        if key := self.header_text("ResourceKey") or self.addressed:
            return key
        named = (
            self.body.findtext("{*}SubscriptionReference/{*}Address"),
            next((each.text for each in self.headers if local_name(each) == "ResourceId"), None),
            self.header_text("To", self.addressing),
        )
        return next((text.strip().rpartition("/")[2] for text in named if text), "")

    def reply_headers(self, action: str) -> str:
        if not (addressing := self.addressing):
            return ""
        anonymous = None if addressing == ns.WSA else f"{addressing}/role/anonymous"  # the drafts demand a To
        return (
            leaf("a:Action", action)
            + leaf("a:MessageID", uuid.uuid4().urn)
            + leaf("a:RelatesTo", self.header_text("MessageID", addressing))
            + leaf("a:To", anonymous)
        )


def resolve(text: str | None, context: Element) -> tuple[str, str]:
    """A QName in an element's text, as namespace and local name.

    A name with no prefix is ours, and so is `g:` undeclared: some stacks drop a declaration that only text uses.
    """
    text = (text or "").strip()
    if text.startswith("{") and "}" in text:
        namespace, _, name = text[1:].partition("}")
        return namespace, name
    prefix, _, name = text.rpartition(":")
    if not prefix:
        default = context.nsmap.get(None)
        return default if default and default != namespace_of(context) else ns.GUACS, name
    if prefix not in prefixes(context):
        raise InvalidValue(f"the prefix of {quoted(text)} is not declared; GUACS's namespace is {ns.GUACS}")
    return prefixes(context)[prefix], name


def prefixes(context: Element) -> dict[str, str]:
    return {"g": ns.GUACS, **{prefix: namespace for prefix, namespace in context.nsmap.items() if prefix}}
