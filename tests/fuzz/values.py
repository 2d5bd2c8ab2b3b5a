"""A text as the value of every field, and as a time or number in a spreadsheet."""

from contextlib import contextmanager, suppress

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELDS
from guacs.protocol.selection import parse_bound
from guacs.tabular import parsed
from tests.fuzz.mutation import Words
from tests.fuzz.target import Target
from tests.support.records import COMPLETE

_SPELLINGS = (
    "2026-03-10 12:00:00.5-03:00|1-02:03:04.5|P1DT2H3M4.5S|1.000.000|1e3|-12.50|1 234,5|10/03/26 1:05 PM|1773144000|"
    "Tue, 10th of March 2026 at 12:00 GMT+03|20260310T1200Z|2026. 3. 10.|2026-03"
)


@contextmanager
def values(_):
    texts = {field.kind.to_xml(value) for field, value in zip(FIELDS, COMPLETE, strict=True)}
    seeds = [text.encode() for text in [*sorted(texts), *_SPELLINGS.split("|")]]
    yield Target(_run, seeds, Words(seeds))


def _run(data):
    text, accepted = data.decode(errors="replace"), False
    for field in FIELDS:
        try:
            value = field.parse(text)
        except InvalidValue:
            continue
        if value is not None:
            accepted = True
            assert _read_back(field, value) == value, f"{field.name} changes on being written and read back"
    for read in (parse_bound, parsed.parse_typed_time, parsed.date_order, parsed.decimal_mark, parsed.plain_number):
        with suppress(InvalidValue):
            read(text)
    return accepted


def _read_back(field, value):
    try:
        return field.parse(field.kind.to_xml(value))
    except InvalidValue as error:
        raise AssertionError(f"what was accepted cannot be read back: {error}") from None
