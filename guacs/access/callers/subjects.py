"""Certificate subjects, in OpenSSL's slash form or RFC 4514, brought to one form."""

import re
from functools import lru_cache

from cryptography import x509
from cryptography.x509.oid import NameOID

from guacs.protocol.errors import InvalidValue, quoted

_ATTRIBUTES = {
    "C": NameOID.COUNTRY_NAME,
    "CN": NameOID.COMMON_NAME,
    "DC": NameOID.DOMAIN_COMPONENT,
    "E": NameOID.EMAIL_ADDRESS,
    "Email": NameOID.EMAIL_ADDRESS,
    "emailAddress": NameOID.EMAIL_ADDRESS,
    "GN": NameOID.GIVEN_NAME,
    "L": NameOID.LOCALITY_NAME,
    "O": NameOID.ORGANIZATION_NAME,
    "OU": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "postalCode": NameOID.POSTAL_CODE,
    "serialNumber": NameOID.SERIAL_NUMBER,
    "SN": NameOID.SURNAME,
    "ST": NameOID.STATE_OR_PROVINCE_NAME,
    "street": NameOID.STREET_ADDRESS,
    "title": NameOID.TITLE,
    "UID": NameOID.USER_ID,
}
_SPELLINGS = {spelling: oid for name, oid in _ATTRIBUTES.items() for spelling in (name, name.lower(), name.upper())}
_TYPE = r"(?:[A-Za-z]+|\d+(?:\.\d+)+)"
# A slash or plus sign that no attribute follows is part of a value, as in CN=host/node1.example.org.
_SLASH = re.compile(rf"(?<!\\)/(?={_TYPE}=)")
_PLUS = re.compile(rf"(?<!\\)\+(?={_TYPE}=)")
_BYTE_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})")
_COMMA = re.compile(rf"(?<!\\),\s+(?={_TYPE}=)")


def parse_subject(text: str) -> str:
    """The subject in RFC 4514's form."""
    typed = text.strip().removeprefix("subject=").strip()
    try:
        name = _from_slashes(typed) if typed.startswith("/") else _from_commas(typed)
    except (ValueError, KeyError):
        name = None
    if not name:
        raise InvalidValue(
            f"{quoted(text)} is not a subject such as /C=BR/O=UFCG/CN=Ana or CN=Ana,O=UFCG,C=BR; "
            "`openssl x509 -in FILE -noout -subject -nameopt RFC2253` prints a certificate's"
        )
    return _written(name)


@lru_cache(maxsize=256)
def subject_of(certificate: bytes) -> str:
    try:
        return _written(x509.load_der_x509_certificate(certificate).subject)
    except ValueError:
        return ""


def _written(name: x509.Name) -> str:
    # The parts of one RDN are a set, so they are put in order.
    rdns = (sorted(rdn, key=lambda each: (each.oid.dotted_string, each.value)) for rdn in name.rdns)
    ordered = x509.Name([x509.RelativeDistinguishedName(rdn) for rdn in rdns])
    return ordered.rfc4514_string({NameOID.EMAIL_ADDRESS: "emailAddress"})


def _from_slashes(text: str) -> x509.Name:
    before, *rdns = _SLASH.split(text)
    if before:
        raise ValueError(text)
    return x509.Name([x509.RelativeDistinguishedName(map(_attribute, _PLUS.split(rdn))) for rdn in rdns])


def _attribute(text: str) -> x509.NameAttribute[str]:
    kind, _, value = text.partition("=")
    value = _BYTE_ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), value.encode()).decode()
    oid = x509.ObjectIdentifier(kind) if kind[0].isdigit() else _SPELLINGS[kind]
    return x509.NameAttribute(oid, value.replace("\\/", "/").replace("\\+", "+"))


def _from_commas(text: str) -> x509.Name:
    # With spaces after its commas, a subject may be OpenSSL's default output, whose order is the reverse.
    if _COMMA.search(text) and not text.upper().startswith(("CN=", "UID=", "EMAILADDRESS=")):
        raise ValueError(text)
    return x509.Name.from_rfc4514_string(_COMMA.sub(",", text), _SPELLINGS)
