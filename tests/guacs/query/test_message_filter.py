import pytest

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import AccessDenied, InvalidValue, LimitExceeded
from guacs.protocol.view import WHOLE_VIEW, View
from guacs.protocol.wire.capacity import capacity_xml
from guacs.protocol.wire.namespaces import DRAFT_PROPERTIES, PROPERTIES
from guacs.protocol.wire.records import event_xml
from guacs.query.message_filter import MessageFilter
from tests.guacs.query.oracle import notification
from tests.support.histories import VIEWS
from tests.support.records import ended

ALICE = event_xml(ended(status="failed"))
BOB = event_xml(ended(status="failed", user_name="bob", queue="long", processors=1, wall_time=5.0))


@pytest.mark.parametrize(("namespace", "values"), [(PROPERTIES, "Values"), (DRAFT_PROPERTIES, "Value")])
def test_each_way_of_writing_a_filter_does_what_it_says(namespace, values):
    for xpath in (
        *("g:UserName='alice'", "./g:UserName='alice'", "//g:UserName='alice'", "not(g:UserName='bob')"),
        *(".//g:JobFailed[g:Processors>2]", "/*/*/g:JobFailed/g:Queue='short'", "/g:JobFailed/g:Queue='short'"),
        *(f"rp:New{values}/g:JobFailed/g:Queue='short'", "boolean(g:JobFailed[g:Queue='short'])", "/*/g:Queue='short'"),
        *("g:seconds(g:WallTime) > 60", "contains(' alice carol ', concat(' ', g:UserName, ' '))"),
        " or ".join(f"//g:UserName='{name}'" for name in (*range(100), "alice")),
    ):
        wanted = MessageFilter(xpath, {"rp": namespace})
        wanted.check(WHOLE_VIEW)
        assert wanted.matches(notification(ALICE, namespace=namespace, values=values)), xpath
        assert not wanted.matches(notification(BOB, namespace=namespace, values=values)), xpath


def test_a_bare_field_is_the_new_value_of_a_correction():
    correction = notification(BOB, old=ALICE)
    assert not MessageFilter("g:UserName='alice'", {}).matches(correction)
    assert MessageFilter("//g:UserName='alice'", {}).matches(correction)
    assert MessageFilter("g:Queue != rp:OldValues/*/g:Queue", {}).matches(correction)


def test_foreign_names_match_nothing_and_capacities_can_be_filtered():
    foreign = MessageFilter('\n boolean(ncex:Producer="15")\n', {"ncex": "http://www.consumer.org"})
    foreign.check(WHOLE_VIEW)
    assert not foreign.matches(notification(ALICE))
    roomy = MessageFilter("g:Cores > 2 and g:Memory > 1 and g:NodeCapacity/g:Host='n1'", {})
    roomy.check(View())
    assert roomy.matches(notification(capacity_xml(NodeCapacity("n1", 4, 64))))
    assert not roomy.matches(notification(capacity_xml(NodeCapacity("n1", 1, 64))))


@pytest.mark.parametrize(
    ("xpath", "view", "error", "cause"),
    [
        ("g:UserName='alice'", "nine fields", AccessDenied, "withheld"),
        ("g:Memory > 1", "nine fields", AccessDenied, "withheld"),
        ("starts-with(//g:UserName, 'a')", "pseudonyms", AccessDenied, "pseudonym"),
        ("g:Usernme='alice'", "whole", InvalidValue, "did you mean g:UserName"),
        ("UserName='alice'", "whole", InvalidValue, "no prefix"),
        ("g:WallTime > 60", "whole", InvalidValue, "g:seconds"),
        ("//*[//*[//*]]", "whole", LimitExceeded, "nodes visited"),
        ("contains(g:Command, g:JobName)", "whole", LimitExceeded, "constant"),
        ("translate('a', g:Command, 'b') or " * 200 + "1", "whole", LimitExceeded, "4,096 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_filter_that_cannot_work_is_refused_beforehand(xpath, view, error, cause):
    with pytest.raises(error, match=cause):
        MessageFilter(xpath, {}).check(VIEWS[view])


@pytest.mark.parametrize("name", ["\N{ARABIC-INDIC DIGIT THREE}", "\N{LATIN SMALL LIGATURE IJ}", "é"])
def test_a_foreign_name_in_any_script_matches_nothing(name):
    assert MessageFilter(f"not(//n:{name})", {"n": "urn:example"}).matches(notification(ALICE))
