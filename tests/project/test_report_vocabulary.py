"""The guide, the schema and the help follow the declarations of keys and measures."""

import re

from lxml import etree

from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES
from tests.support.needs import CHECKOUT
from tests.support.site import guacs

GUIDE = (CHECKOUT / "docs" / "reports.md").read_text()


def section(heading):
    return GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def table(heading):
    lines = [line for line in section(heading).splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def test_the_guide_has_every_key():
    assert table("Keys") == [[f"`{key.name}`", key.meaning] for key in KEYS.values() if key.meaning]
    fields = section("Keys").split(":")[1].split(".")[0]
    assert re.findall(r"\w+", fields) == [key.name for key in KEYS.values() if not key.meaning]


def test_the_guide_has_every_measure():
    assert table("Measures") == [[m.name, m.unit, ", ".join(m.needs), m.meaning] for m in MEASURES.values()]


def test_the_schema_has_every_measure_in_order():
    schema = etree.parse(CHECKOUT / "schemas" / "guacs.xsd")
    elements = schema.iterfind("{*}complexType[@name='Usage']/{*}sequence/{*}element")
    assert [each.get("name") for each in elements] == ["Key", *MEASURES]


def test_the_help_has_every_key_and_measure():
    assert set(re.findall(r"[\w-]+", guacs("report", "--help").stdout)) >= {*KEYS, *MEASURES}
