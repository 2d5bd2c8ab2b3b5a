"""Functions and data types that the conformance cases do not reach, with answers from the specifications."""

import datetime as dt
from functools import partial
from ipaddress import ip_address

import pytest

from authz import names
from authz._functions import FUNCTIONS
from authz._higher_order import HIGHER_ORDER
from authz.context import Request, Value
from authz.errors import PolicyError
from tests.authz.policy_text import apply, attribute, decide, function, obligation, policy, rule, value

text = value
integer, double, time, date, moment, span, months, uri, x500, mail = (
    partial(value, kind=kind)
    for kind in [
        *["integer", "double", "time", "date", "dateTime"],
        *["dayTimeDuration", "yearMonthDuration", "anyURI", "x500Name", "rfc822Name"],
    ]
)
TRUE, FALSE = value("true", "boolean"), value("false", "boolean")
FAILING = apply("boolean-one-and-only", apply("boolean-bag"))
GREATER = function("integer-greater-than")


def integers(*numbers):
    return apply("integer-bag", *map(integer, numbers))


def evaluate(folder, expression, request=None):
    """The expression's values as an obligation carries them, or the status if it has none."""
    result = decide(folder, policy(rule(then=obligation("o", expression))), request)
    return " ".join(result.obligations[0].texts("x")) if result.obligations else result.status


EXAMPLES = [
    ("integer-add", [integer(1), integer("+2"), integer(" 3 ")], "6"),
    ("integer-multiply", [integer(2**40), integer(2**40), integer(-1)], str(-(2**80))),
    ("integer-divide", [integer(-7), integer(2)], "-3"),
    ("integer-divide", [integer(1), integer(0)], names.PROCESSING_ERROR),
    ("integer-mod", [integer(-7), integer(2)], "-1"),
    ("integer-mod", [integer(7), integer(-2)], "1"),
    ("double-divide", [double(1), double(0)], names.PROCESSING_ERROR),
    ("double-subtract", [double("INF"), double("INF")], "NaN"),
    ("double-is-in", [apply("double-abs", double("NaN")), apply("double-bag", double("NaN"))], "true"),
    ("double-less-than", [double("NaN"), double(1)], "false"),
    ("round", [double(2.5)], "2.0E0"),
    ("round", [double(20.51)], "2.1E1"),
    ("floor", [double(-0.5)], "-1.0E0"),
    ("floor", [double("-INF")], "-INF"),
    ("double-to-integer", [double(-14.51)], "-14"),
    ("double-to-integer", [double("NaN")], names.PROCESSING_ERROR),
    ("integer-to-double", [integer(10**400)], names.PROCESSING_ERROR),
    ("and", [], "true"),
    ("or", [], "false"),
    ("or", [TRUE, FAILING], "true"),
    ("and", [FALSE, FAILING], "false"),
    ("and", [TRUE, FAILING], names.PROCESSING_ERROR),
    ("n-of", [integer(0)], "true"),
    ("n-of", [integer(2), TRUE, FALSE, TRUE, FAILING], "true"),
    ("n-of", [integer(2), FALSE, FALSE, FAILING], "false"),
    ("n-of", [integer(2), TRUE], names.PROCESSING_ERROR),
    ("string-equal", [text("a "), text("a")], "false"),
    ("string-equal-ignore-case", [text("JOSÉ"), text("josé")], "true"),
    ("string-less-than", [text("Z"), text("a")], "true"),
    ("string-concatenate", [text("a"), text("b"), text("c")], "abc"),
    ("uri-string-concatenate", [uri("urn:a"), text(":b")], "urn:a:b"),
    ("string-substring", [text("abc"), integer(3), integer(-1)], ""),
    ("string-substring", [text("abc"), integer(1), integer(4)], names.PROCESSING_ERROR),
    ("string-substring", [text("abc"), integer(-2), integer(1)], names.PROCESSING_ERROR),
    ("string-regexp-match", [text("b"), text("abc")], "true"),
    ("string-regexp-match", [text("^a$"), text("a\n")], "false"),
    ("string-regexp-match", [text("^[a-z-[aeiou]]+$"), text("bad")], "false"),
    ("string-regexp-match", [text(r"^\p{Lu}\i\c*$"), text("Éa-1")], "true"),
    ("string-regexp-match", [text(r"^\w\W$"), text("+_")], "true"),
    ("string-regexp-match", [text(r"\s"), text("\N{NO-BREAK SPACE}")], "false"),
    ("string-regexp-match", [apply("string-normalize-space", text("(")), text("a")], names.PROCESSING_ERROR),
    ("x500Name-regexp-match", [text("o=UFCG$"), x500("cn=Ana, o=UFCG")], "true"),
    ("rfc822Name-regexp-match", [text("@UFCG"), mail("ana@UFCG.br")], "true"),
    ("anyURI-regexp-match", [text("^urn:"), uri(" urn:a ")], "true"),
    ("ipAddress-regexp-match", [text(r"^\[::1\]"), value("[::1]/[ffff::]:80-", "ipAddress")], "true"),
    ("dnsName-regexp-match", [text(r"\.br:"), value("*.ufcg.br:-443", "dnsName")], "true"),
    ("x500Name-equal", [x500("CN=Ana  Lima+UID=7; O=UFCG"), x500("uid=7+2.5.4.3=ana lima,o=ufcg")], "true"),
    ("x500Name-equal", [x500(r"CN=Lima\, Jos\C3\A9"), x500('CN="Lima, José"')], "true"),
    ("x500Name-equal", [x500("CN=Ana,O=UFCG"), x500("O=UFCG,CN=Ana")], "false"),
    ("x500Name-match", [x500("O=UFCG,C=BR"), x500("CN=Ana,O=UFCG,C=BR")], "true"),
    ("x500Name-match", [x500("O=UFCG,C=BR"), x500(r"CN=Ana\,O=UFCG,C=BR")], "false"),
    ("rfc822Name-equal", [mail("Ana@ufcg.br"), mail("ana@ufcg.br")], "false"),
    ("rfc822Name-match", [text("Ana@ufcg.br"), mail("Ana@UFCG.BR")], "true"),
    ("rfc822Name-match", [text("ufcg.br"), mail("ana@lsd.ufcg.br")], "false"),
    ("rfc822Name-match", [text(".ufcg.br"), mail("ana@LSD.ufcg.br")], "true"),
    ("rfc822Name-match", [text(".ufcg.br"), mail("ana@notufcg.br")], "false"),
    ("dateTime-equal", [moment("1999-12-31T24:00:00Z"), moment("1999-12-31T21:00:00-03:00")], "true"),
    ("dateTime-less-than", [moment("2000-01-01T00:00:00"), moment("2000-01-01T00:00:00.000000001Z")], "true"),
    ("date-equal", [date("2004-12-25-12:00"), date("2004-12-26+12:00")], "true"),
    ("time-equal", [time("08:00:00+09:00"), time("17:00:00-06:00")], "false"),
    ("time-equal", [time("21:30:00+10:30"), time("06:00:00-05:00")], "true"),
    ("time-in-range", [time("01:00:00Z"), time("22:00:00Z"), time("02:00:00Z")], "true"),
    ("time-in-range", [time("03:00:00Z"), time("22:00:00Z"), time("02:00:00Z")], "false"),
    ("time-in-range", [time("17:00:00-03:00"), time("09:00:00"), time("17:00:00")], "true"),
    ("date-add-yearMonthDuration", [date("2000-01-31-03:00"), months("P1M")], "2000-02-29-03:00"),
    ("date-subtract-yearMonthDuration", [date("2000-02-29"), months("P100Y")], "1900-02-28"),
    ("dateTime-add-yearMonthDuration", [moment("9999-12-31T10:00:00"), months("P2M")], "10000-02-29T10:00:00"),
    ("dateTime-subtract-dayTimeDuration", [moment("0001-01-01T00:00:00Z"), span("PT0.5S")], "-0001-12-31T23:59:59.5Z"),
    ("dayTimeDuration-equal", [span("P1DT12H"), span("PT36H")], "true"),
    ("string-from-dayTimeDuration", [span("-PT90061.50S")], "-P1DT1H1M1.5S"),
    ("string-from-dayTimeDuration", [span("P0D")], "PT0S"),
    ("string-from-yearMonthDuration", [months("P014M")], "P1Y2M"),
    ("string-from-dateTime", [moment("2002-03-22T22:03:07.10-05:00")], "2002-03-23T03:03:07.1Z"),
    ("string-from-double", [double("0.00125")], "1.25E-3"),
    ("string-from-double", [double("0")], "0.0E0"),
    ("string-from-boolean", [value("1", "boolean")], "true"),
    ("string-from-x500Name", [x500("cn=Ana, o=UFCG")], "cn=Ana, o=UFCG"),
    ("integer-from-string", [text("007")], "7"),
    ("integer-from-string", [text("seven")], names.SYNTAX_ERROR),
    ("integer-union", [integers(1, 1), integers(2), integers(2, 3)], "1 2 3"),
    ("integer-intersection", [integers(1, 2, 2), integers(2, 3)], "2"),
    ("any-of", [GREATER, integers(1, 2), integer(2)], "false"),
    ("any-of", [GREATER, integer(2), integers(1, 2)], "true"),
    ("all-of", [GREATER, integer(0), integers()], "true"),
    ("any-of-any", [function("and"), TRUE, apply("boolean-bag", FALSE, TRUE), TRUE], "true"),
    ("all-of-any", [GREATER, integers(10, 20), integers(1, 3, 5, 19)], "true"),
    ("all-of-any", [GREATER, integers(1, 20), integers(1, 3)], "false"),
    ("any-of-all", [GREATER, integers(3, 5), integers(1, 2, 3, 4)], "true"),
    ("any-of-all", [GREATER, integers(3, 4), integers(1, 2, 3, 4)], "false"),
    ("all-of-all", [GREATER, integers(6, 4), integers(1, 2, 3, 4)], "false"),
    ("map", [function("integer-subtract"), integers(5, 7), integer(1)], "4 6"),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), EXAMPLES, ids=[name for name, *_ in EXAMPLES])
def test_a_function_gives_the_specified_answer(tmp_path, name, arguments, expected):
    assert evaluate(tmp_path, apply(name, *arguments)) == expected


@pytest.mark.parametrize(
    "identifier",
    [
        "1.0:function:regexp-string-match",
        "1.0:function:dayTimeDuration-union",
        "3.0:function:yearMonthDuration-is-in",
        "1.0:function:dateTime-subtract-dayTimeDuration",
        "1.0:function:any-of-all",
        "2.0:function:time-in-range",
        "2.0:function:string-concatenate",
        "2.0:function:dnsName-one-and-only",
        "2.0:function:ipAddress-bag-size",
        "2.0:function:anyURI-regexp-match",
        "3.0:function:string-equal-ignore-case",
        "3.0:function:ipAddress-from-string",
        "3.0:function:string-from-anyURI",
    ],
)
def test_each_family_of_functions_has_the_identifier_that_its_version_gave_it(identifier):
    assert f"urn:oasis:names:tc:xacml:{identifier}" in {*FUNCTIONS, *HIGHER_ORDER}


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ("integer", "1_000"),
        ("integer", "\N{ARABIC-INDIC DIGIT THREE}"),
        ("double", "infinity"),
        ("boolean", "True"),
        ("date", "2001-02-29"),
        ("time", "24:00:01"),
        ("dateTime", "2001-01-01T00:00:00+14:30"),
        ("dayTimeDuration", "P1DT"),
        ("dayTimeDuration", "P1M"),
        ("yearMonthDuration", "P"),
        ("hexBinary", "ABC"),
        ("base64Binary", "a*b="),
        ("x500Name", "/C=BR/O=UFCG"),
        ("x500Name", "CN=Ana,"),
        ("rfc822Name", "ana"),
        ("ipAddress", "10.0.0.256"),
        ("dnsName", "a..b"),
    ],
)
def test_a_malformed_literal_is_refused_at_load(tmp_path, kind, written):
    with pytest.raises(PolicyError, match=rf"policy.xml:2: .* is not a valid {kind}"):
        evaluate(tmp_path, value(written, kind))


@pytest.mark.parametrize(
    ("given", "kind", "expected"),
    [
        (True, "boolean", "true"),
        (7, "integer", "7"),
        (1e-7, "double", "1.0E-7"),
        (float("-inf"), "double", "-INF"),
        (b"hi", "base64Binary", "aGk="),
        (dt.date(2025, 3, 1), "date", "2025-03-01"),
        (dt.time(9, 30), "time", "09:30:00"),
        (dt.datetime(2025, 3, 1, tzinfo=dt.UTC), "dateTime", "2025-03-01T00:00:00Z"),
        (-dt.timedelta(days=1, milliseconds=5), "dayTimeDuration", "-P1DT0.005S"),
        (ip_address("::1"), "ipAddress", "[::1]"),
        (Value(names.X500_NAME, "CN=Ana"), "x500Name", "CN=Ana"),
        (Value(names.INTEGER, "many"), "integer", names.SYNTAX_ERROR),
    ],
)
def test_a_python_value_arrives_with_its_data_type(tmp_path, given, kind, expected):
    expression = apply(f"{kind}-one-and-only", attribute("a", kind))

    assert evaluate(tmp_path, expression, Request.of(subject={"a": given})) == expected


def test_the_current_time_is_supplied_unless_the_request_has_one(tmp_path):
    now = attribute(names.CURRENT_DATE_TIME, "dateTime", category=names.ENVIRONMENT)
    stated = Request.of(environment={names.CURRENT_DATE_TIME: dt.datetime(2001, 1, 1, tzinfo=dt.UTC)})
    before = dt.datetime.now(dt.UTC)

    assert before <= dt.datetime.fromisoformat(evaluate(tmp_path, now)) <= dt.datetime.now(dt.UTC)
    assert evaluate(tmp_path, now, stated) == "2001-01-01T00:00:00+00:00"
