import codecs
import json
from random import Random

import pytest

from guacs.protocol.errors import InvalidEvent
from guacs.protocol.record import FIELD, FIELDS
from guacs.protocol.selection import Selection
from guacs.protocol.wire.markup import leaf, tag
from guacs.protocol.wire.subscriber import Subscriber
from guacs.protocol.wire.unknown import Skipped
from guacs.service.api.events import _read
from tests.support.api import Api, answer, events_body, printed, problem
from tests.support.histories import random_record
from tests.support.records import COMPLETE, at, ended, event
from tests.support.site import Site

END = {"Topic": "JobFailed", "EndTime": "2026-03-10T13:00:00Z", "Source": "cluster"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.configure("[limits]\nrequest_bytes = 500_000\nevents_a_request = 50")
    with site:
        yield site


@pytest.fixture(scope="module")
def api(service):
    return Api(service, "Publisher")


def stored(service, job):
    return list(service.client().records(Selection(job=job)))


def test_a_run_is_the_same_run_through_either_interface(service, api):
    assert api.publish([ended("same")]) == {"added": 1, "corrected": 0, "unchanged": 0}
    assert stored(service, "same") == [COMPLETE._replace(job_id="same")]
    assert service.client("Publisher").publish([ended("same")]).unchanged == 1
    assert api.publish([ended("same", disk=1)])["corrected"] == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("WallTime", each) for each in ("PT45M48S", "00:45:48", 1.23456, 1e-7, -1, 1e13, "soon")),
        *(("Processors", each) for each in ("4", 4.0, 4.5, "1,000", -1, 2**31, 10**40, None, " ")),
        *(("Charge", each) for each in (0.1, "999999999999.999999", 0.1234567, 1e12)),
        *(("StartTime", each) for each in ("2026-03-10 09:00:00.9-03:00", "2027-01-01T00:00Z", "1800-01-01T00:00Z", 5)),
        *(("UserName", each) for each in (" joão ", "", "x" * 257, 1000, "\x01UserName\x01a\x00\uffff")),
        *(("Status", each) for each in (" FAILED", "completed", "paused")),
        ("ExecHost", "n1 n2  n1"),
        ("username", "alice"),
    ],
    ids=lambda each: ascii(each)[:20],
)
def test_a_value_fares_as_it_does_in_xml(service, api, request, name, value):
    members, job = {"EndTime": END["EndTime"], "Source": "cluster", name: value}, request.node.callspec.id
    reply = api.post({"events": [{"Topic": "jobfailed", "JobId": f"json {job}", **members}]})
    xml = "".join(leaf(f"g:{key}", each) for key, each in {"JobId": f"xml {job}", **members}.items())
    try:
        service.client("Publisher").set_properties([tag("g:JobFailed", xml)])
    except InvalidEvent as error:
        assert problem(reply, 400)["detail"].rpartition('" ')[2] == error.cause.rpartition('" ')[2]
    else:
        [ours], [theirs] = stored(service, f"json {job}"), stored(service, f"xml {job}")
        assert ours._replace(job_id="") == theirs._replace(job_id="")


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({**END, "JobId": "2", "Processors": True}, "Processors cannot be true or false"),
        ({**END, "JobId": "2", "ExecHost": ["n1"]}, "ExecHost cannot be a list"),
        ({**END, "JobId": 2.10}, "JobId cannot be a fraction"),
        ({**END, "JobId": "2", "jobid": "3"}, "JobId is given a second time"),
        ({**END, "JobId": "2", "Topic": "JobFaild"}, "did you mean JobFailed?"),
        ({"JobId": "2"}, "needs a Topic"),
        (END, "needs a JobId"),
        ("JobFailed", "Expected `object`"),
        ({**END, "JobId": "2", "Later": json.loads("[" * 40 + "]" * 40)}, "nested deeper than the limit of 32"),
    ],
)
def test_a_bad_event_is_named_and_none_is_stored(service, api, bad, words):
    refusal = problem(api.post({"events": [{**END, "JobId": "innocent", "Processors": 1}, bad]}), 400)
    assert refusal["index"] == 1
    assert words in refusal["detail"]
    assert stored(service, "innocent") == []


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b"[]", 400, "Expected `object`"),
        (b'{"event": []}', 400, 'no "events"'),
        (b'{"events": [], "notify": "no"}', 400, "notify"),
        (b'{"events": [{"Topic": "JobFailed", "JobId": "jo\xe3o"}]}', 400, "UTF-8"),
        (b'{"events": [{"Topic": "JobFailed", "JobId": "\\ud800"}]}', 400, "not JSON"),
        (b'{"events": [{"Topic": "JobFailed", "Disk": 1e99999999999999999999}]}', 400, "out of range"),
        (b'{"events": ' + b"[" * 200_000, 400, "nested deeper"),
        (b'{"events": [' + b"{}," * 50 + b"{}]}", 413, "the limit is 50"),
        (b" " * 500_001, 413, "500,000 bytes"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, words):
    assert words in problem(api.post(body), status)["detail"]


def test_what_a_later_release_adds_is_skipped_and_named(service, api):
    later = {**END, "JobId": "later", "Colour": {"of": ["sky"]}, "EndReason": "eclipse"}
    receipt = answer(api.post(codecs.BOM_UTF8 + json.dumps({"events": [later], "urgent": True}).encode()))
    assert (receipt["added"], receipt["skipped"]) == (1, ["Colour", "EndReason=eclipse", "urgent"])
    assert stored(service, "later")[0][FIELD["EndReason"].position] is None


def test_subscribers_are_told_unless_the_batch_says_not_to(service, api):
    subscriber = Subscriber(service.client().connection)
    pull_point = subscriber.create_pull_point()
    subscriber.subscribe(pull_point, [], None, 600)
    api.publish([ended("quiet")], notify=False)
    api.publish([event("JobStarted", "loud", start_time=at(0))])
    assert [each.value.job_id for each in subscriber.get_messages(pull_point, {})] == ["loud"]


def test_a_checkpoint_moves_with_the_history(api):
    first = api.publish([], checkpoint={})["checkpoint"]
    second = api.publish([ended("marked")], checkpoint={"mark": first["mark"]})["checkpoint"]
    assert first["mark"] != second["mark"]
    assert not second["lost"]
    assert api.publish([], checkpoint={"mark": second["mark"]})["checkpoint"] == second


def test_the_reading_tells_a_rough_account_of_a_run_from_a_second_run(service, api):
    for job, reading in (("exact", {}), ("rough", {"rough_times": True})):
        api.publish([ended(job)], reading=reading)
        api.publish([ended(job, start_time=at(70), end_time=at(130))], reading=reading)
    assert [len(stored(service, job)) for job in ("exact", "rough")] == [2, 1]


def test_only_a_writer_may_post_whatever_the_body(service):
    for body in (events_body([ended("denied")]), b"nonsense", b'{"events": []}'):
        problem(Api(service, "Enterprise").post(body), 403)
        problem(Api(service, None).post(body), 401)
    assert stored(service, "denied") == []


def test_a_nodes_capacity_travels_with_the_events(service):
    api, node = Api(service), {"Topic": "NodeCapacity", "Host": "n1", "Cores": 8, "Memory": 2**34}
    assert "NodeCapacity needs Cores" in problem(api.post({"events": [{**node, "Cores": None}]}), 400)["detail"]
    assert answer(api.post({"events": [node, {**END, "JobId": "beside", "Source": "nodes"}]})) == {
        "added": 1,
        "corrected": 0,
        "unchanged": 0,
    }
    assert [(each.host, each.cores, each.memory) for each in service.client().capacities()] == [("n1", 8, 2**34)]


ODD_VALUES = {
    "text": ["", " ", " a ", "a\x00", "n1  n1", "x" * 300, " Failed", "exit", "paused", 7],
    "time": ["2026-02-30T00:00:00Z", "1899-12-31T23:59:59Z", "9000-01-01T00:00:00Z", "2026-03-10T13:00:00 "],
    "duration": [0, 0.0004, 1.2345, -1, -0.0, 1e12, 1e13, 1e16, "PT1S"],
    "integer": [0, -1, 2**31, 2**32 + 1, 2**63, 2**70, 4.0, True],
    "money": [0, 0.1, "0.10", 1e-7, 1e12, "NaN", "sNaN", "1.000.000", ""],
}


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.name)
def test_a_batch_decoded_in_one_step_is_what_its_events_are_one_by_one(field):
    random = Random(field.name)
    usual = printed([COMPLETE, *(random_record(random, number) for number in range(5))])
    usual = json.loads(json.dumps([{"Topic": "JobFailed", **each} for each in usual], default=str))
    for event_ in usual:
        event_ |= {name: float(event_[name]) for name in ("CpuTime", "WallTime") if name in event_}

    def outcome(events, **options):
        try:
            values, _ = _read(json.dumps({"events": events, **options}).encode(), Skipped())
            return isinstance(values, list), list(values)
        except InvalidEvent as error:
            return False, str(error)

    assert [outcome(usual)[0], outcome(usual, unknown=1)[0]] == [True, False]
    for value in [None, *ODD_VALUES[field.kind.name]]:
        events = [*usual[:3], {**usual[3], field.name: value}, *usual[4:]]
        assert outcome(events)[1] == outcome(events, unknown=1)[1], value
