"""Reading leniently and writing strictly."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from lxml import etree

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD, FIELDS
from guacs.protocol.wire import markup
from guacs.protocol.wire.namespaces import GUACS
from guacs.protocol.wire.records import fields_xml, read_record
from guacs.service.soap.application import OPERATIONS
from tests.support.histories import random_record
from tests.support.needs import CHECKOUT
from tests.support.soap import our_schema

MOMENT = datetime(2005, 9, 13, 17, 24, 50, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("EndTime", "2005-09-13 17:24:50", MOMENT),
        ("EndTime", " 2005-09-13T14:24:50.999-03:00\n", MOMENT),
        ("CpuTime", "PT45M48S", 2748),
        ("CpuTime", "P0Y0M1DT0H0M0.250S", 86_400.25),
        ("CpuTime", "2-01:24:56", 177_896),
        ("CpuTime", "100:00:01.5", 360_001.5),
        ("CpuTime", "65.7534", 65.753),
        ("Network", "1.000.000", 1_000_000),
        ("Network", "1,000,000", 1_000_000),
        ("Processors", "4.0", 4),
        ("ExitCode", "-1", -1),
        ("Charge", "1.000", Decimal(1)),
        ("Charge", "0.000001", Decimal("0.000001")),
        ("Status", " FAILED ", "failed"),
        ("ExecHost", " n1\n n2 n1", "n1 n2"),
        ("JobName", " padded ", " padded "),
        ("Memory", "  ", None),
    ],
)
def test_each_spelling_is_read(name, text, value):
    assert FIELD[name].parse(text) == value


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("EndTime", "13/09/2005", "not a time"),
        ("EndTime", "0001-01-01T00:00:00+05:00", "outside the years"),
        ("EndTime", "8999-12-31T23:59:59-12", "outside the years"),
        ("CpuTime", "P1M", "not a duration"),
        ("CpuTime", "PT", "not a duration"),
        ("CpuTime", "45:48", "not a duration"),
        ("CpuTime", "nan", "not a duration"),
        ("CpuTime", "-5", "negative"),
        ("CpuTime", "1e99", "limit"),
        ("Disk", "1.000", "ambiguous"),
        ("Disk", "1.5", "not a whole number"),
        ("Disk", "9" * 30, "limit"),
        ("Disk", "9" * 5000, "too long"),
        ("Processors", "-1", "negative"),
        ("Charge", "0.0000001", "six decimal places"),
        ("Charge", "NaN", "not a decimal"),
        ("EndReason", "timout", "did you mean timeout"),
    ],
)
def test_a_bad_value_is_refused_with_its_field_and_text(name, text, words):
    with pytest.raises(InvalidValue, match=f'^{name} "{text[:20]}.*{words}'.replace("+", r"\+")):
        FIELD[name].parse(text)


def test_records_are_written_as_the_schema_says_and_read_back_unchanged():
    seeded = random.Random(6)
    for number in range(300):
        record = random_record(seeded, number)._replace(requested_time=seeded.randrange(10**9) / 1000)
        element = markup.parse(f'<g:JobHistory xmlns:g="{GUACS}">{fields_xml(record)}</g:JobHistory>'.encode())
        our_schema().assertValid(element)
        assert read_record(element) == record


def test_the_schema_has_the_fields_of_the_table_in_order_with_their_types():
    schema = etree.parse(CHECKOUT / "schemas" / "guacs.xsd").getroot()
    members = schema.findall("{*}complexType[@name='Record']//{*}element")
    assert [each.get("ref") for each in members] == [f"g:{field.name}" for field in FIELDS]
    for field in FIELDS:
        declared = schema.find(f"{{*}}element[@name='{field.name}']").get("type")
        restriction = schema.find(f"{{*}}simpleType[@name='{declared[2:]}']/{{*}}restriction")
        assert (declared if restriction is None else restriction.get("base")) == f"xs:{field.kind.xml_type}"
        choices = [] if restriction is None else restriction.findall("{*}enumeration")
        assert tuple(each.get("value") for each in choices) == field.kind.choices


def test_the_wsdl_has_every_operation_in_both_bindings():
    wsdl = etree.parse(CHECKOUT / "schemas" / "guacs.wsdl")
    served = {operation.local_name for operation in OPERATIONS} - {"GetMetadata"}  # which finds the WSDL
    for part in ("portType[@name='Guacs']", "binding[@name='GuacsSoap11']", "binding[@name='GuacsSoap12']"):
        assert {each.get("name") for each in wsdl.findall(f"{{*}}{part}/{{*}}operation")} == served


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("<Queue>short</Queue><queue>long</queue>", 'Queue is given a second time, as "long"'),
        ("<JobId>1</JobId><Queue><Name>short</Name></Queue>", "Queue holds elements, not text"),
    ],
)
def test_a_repeated_or_nested_field_is_named(fields, message):
    with pytest.raises(InvalidValue, match=message):
        read_record(markup.parse(f"<JobFailed>{fields}</JobFailed>".encode()))
