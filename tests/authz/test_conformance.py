"""The OASIS conformance cases, given to the `decide` command as a script would give them."""

from functools import cache

import pytest
from click.testing import CliRunner
from lxml import etree

from authz import _xml, names
from authz.commands import decide
from authz.context import Request
from authz.engine import load
from tests.support.needs import shared

XACML = shared("standards/xacml")
CASES = sorted((XACML / "conformance").glob("*/*"))
REFUSED_POLICIES = {"IIA004", "IIC003", "IIC012", "IIC014"}
OUTSIDE_ATTRIBUTES = {
    "IIA002": ["--attribute", "subject", "urn:oasis:names:tc:xacml:1.0:example:attribute:role", "Physician"]
}
OFFICIAL_SCHEMAS = {
    "1.1": "cs-xacml-schema-context-01.xsd",
    "2.0": "access_control-xacml-2.0-context-schema-os.xsd",
    "3.0": "xacml-core-v3-schema-wd-17.xsd",
}


class LocalXmlSchema(etree.Resolver):
    def resolve(self, url, public_id, context):
        return self.resolve_filename(str(XACML / "schema/xml.xsd"), context) if url.endswith("/xml.xsd") else None


@cache
def official_schema(version):
    """The context schema, which imports the policy schema."""
    parser = etree.XMLParser(no_network=True)
    parser.resolvers.add(LocalXmlSchema())
    return etree.XMLSchema(etree.parse(XACML / "schema" / OFFICIAL_SCHEMAS[version], parser))


def outline(element):
    """An element's meaning, whatever its order and layout."""
    attributes = sorted(each for each in element.attrib.items() if not each[0].startswith("{"))
    inside = [
        each for each in element.iterchildren("{*}*") if _xml.name_of(each) not in ("StatusMessage", "StatusDetail")
    ]
    return element.tag, attributes, (element.text or "").strip(), sorted(map(outline, inside))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def test_the_response_is_the_expected_one_and_valid(case):
    [request], [expected] = case.glob("Request.xml*"), case.glob("Response.xml*")
    root, *others = sorted(case.rglob("*Policy*.xml"), key=lambda path: (path.name != "Policy.xml", path.name))
    references = [word for other in others for word in ("--ref", str(other))]

    run = CliRunner().invoke(
        decide, [str(request), str(root), *references, *OUTSIDE_ATTRIBUTES.get(case.name, [])], catch_exceptions=False
    )

    response = etree.fromstring(run.stdout_bytes)
    assert outline(response) == outline(etree.parse(expected).getroot()), run.output
    assert run.exit_code == (1 if case.name in REFUSED_POLICIES else 0)
    official_schema(case.parent.name).assertValid(response)


@pytest.mark.parametrize("version", OFFICIAL_SCHEMAS)
def test_our_schemas_agree_with_the_official_ones_on_every_document(version):
    folder = XACML / "conformance" / version
    files = [each for each in folder.rglob("*.xml*") if version == "3.0" or not each.name.startswith("Response")]
    documents = {file: _xml.parse(file.read_bytes()) for file in files}

    ours = {file for file, root in documents.items() if _xml.schema_faults(root)}

    assert len(documents) > 500
    assert ours == {file for file, root in documents.items() if not official_schema(version).validate(root)}


@pytest.mark.parametrize("version", OFFICIAL_SCHEMAS)
@pytest.mark.parametrize("file", ["IIIA013/Policy.xml", "IIA001/Policy.xml", "IIA001/Request.xml"])
def test_our_schemas_agree_with_the_official_ones_when_any_part_is_removed(version, file):
    root = _xml.parse((XACML / "conformance" / version / file).read_bytes())
    verdicts = []

    def compare():
        verdicts.append((bool(_xml.schema_faults(root)), not official_schema(version).validate(root)))

    for element in {each.tag: each for each in root.iter()}.values():
        for name, value in element.attrib.items():
            del element.attrib[name]
            compare()
            element.set(name, value)
        if (parent := element.getparent()) is not None:
            position = parent.index(element)
            parent.remove(element)
            compare()
            parent.insert(position, element)

    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("role", "resource", "decision"),
    [
        ("Employee", "tickets", "Permit"),
        ("Employee", "projects", "Deny"),
        ("Manager", "projects", "Permit"),
        ("Manager", "tickets", "Permit"),
    ],
)
def test_a_senior_role_inherits_in_the_rbac_example(role, resource, decision):
    request = Request.of(
        subject={names.ROLE: role},
        resource={names.RESOURCE_ID: f"https://acme.com/ticketmanagementservice/{resource}"},
        action={names.ACTION_ID: "POST"},
    )

    assert load(XACML / "rbac-3.0").decide(request).decision == decision
