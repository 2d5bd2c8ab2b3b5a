"""XACML policies, loaded and then asked, and requests, put to policies that read every data type."""

import re
from contextlib import contextmanager

from lxml import etree

from authz import names
from authz._context_xml import read_question
from authz._xml import XmlError
from authz.engine import load
from authz.errors import PolicyError
from tests.authz import policy_text as text
from tests.fuzz.mutation import Trees
from tests.fuzz.target import Target
from tests.support.needs import CHECKOUT, SHARED

_CASES = SHARED / "standards" / "xacml" / "conformance"
_EVERY_NTH_CASE = 7
_VALUES = {
    "string": "Operator",
    "boolean": "true",
    "integer": "12",
    "double": "1.5E2",
    "time": "12:00:00.5-03:00",
    "date": "2026-03-10",
    "dateTime": "2026-03-10T12:00:00Z",
    "dayTimeDuration": "P1DT2H3M4.5S",
    "yearMonthDuration": "-P1Y2M",
    "anyURI": "urn:example:a",
    "hexBinary": "0BF7",
    "base64Binary": "c3VyZS4=",
    "rfc822Name": "ana@example.org",
    "x500Name": r"CN=Ana\2C Lima+UID=7,O=Example",
    "ipAddress": "[2001:db8::1]/[ffff::]:80-90",
    "dnsName": "*.example.org:443",
}


def _request():
    attributes = "".join(
        f'<Attribute AttributeId="{kind}" IncludeInResult="true">{text.value(value, kind)}</Attribute>'
        for kind, value in _VALUES.items()
    )
    return text.request_text(f'<Attributes Category="{names.SUBJECT}">{attributes}</Attributes>').encode()


def _calls(operand):
    """For each function of plain values, a policy that gives its result as an obligation."""
    for name, function in text.FUNCTIONS.items():
        kinds = [each.name for each in function.parameters]
        if kinds and all(kind in _VALUES for kind in kinds):
            call = text.apply(name, *map(operand, kinds))
            yield text.policy(text.rule(then=text.obligation("result", call)), name=name)


def _conformance(name):
    return [file.read_bytes() for file in sorted(_CASES.glob(f"*/*/{name}.xml"))[::_EVERY_NTH_CASE]]


def _answer(question, engine):
    etree.fromstring(question.answer(engine))


@contextmanager
def policies(folder):
    file = folder / "policy.xml"
    questions = [read_question(each) for each in [_request(), *_conformance("Request")[:1]]]

    def run(data):
        file.write_bytes(data)
        try:
            engine = load(file, on_unresolved=lambda _: None)
        except PolicyError:
            return False
        for question in questions:
            _answer(question, engine)
        return True

    ours = sorted([*CHECKOUT.glob("policies/*.xml"), *CHECKOUT.glob("examples/policies/*.xml")])
    calls = _calls(lambda kind: text.value(_VALUES[kind], kind))
    seeds = [*map(str.encode, calls), *(each.read_bytes() for each in ours), *_conformance("Policy")]
    yield Target(run, seeds, Trees(seeds))


@contextmanager
def requests(folder):
    calls = _calls(lambda kind: text.apply(f"{kind}-one-and-only", text.attribute(kind, kind)))
    # Comparisons of one type differ little, and there are many.
    chosen = [each for each in calls if not re.search("-or-equal|-greater-than", each)]
    text.save(folder, policy=text.policy_set(*chosen, combine="3.0:permit-unless-deny"))
    engine = load(folder / "policy.xml")

    def run(data):
        try:
            question = read_question(data)
        except XmlError:
            return False
        _answer(question, engine)
        return not question.refusal

    several = text.request_text(text.subject_text("Operator"), text.subject_text("Publisher")).encode()
    seeds = [_request(), several, *_conformance("Request")[::5]]
    yield Target(run, seeds, Trees(seeds))
