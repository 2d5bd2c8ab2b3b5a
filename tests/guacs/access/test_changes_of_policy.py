"""Edits and removals reach a running service, its subscriptions, and the messages that still wait."""

import queue
from datetime import UTC, datetime, timedelta

import pytest

from guacs.access.callers.caller import Caller
from guacs.protocol.errors import AccessDenied
from guacs.protocol.view import Action
from guacs.protocol.wire.receiver import Receiver
from guacs.protocol.wire.subscriber import Subscriber
from tests.guacs.access.editing import ENTERPRISE, NINE, edit, filled, install
from tests.support.postgresql import free_port
from tests.support.records import ended
from tests.support.site import guacs, wait_for


def fields_of(client):
    return set(client.disclosure().permission().fields)


def test_a_saved_edit_takes_effect_and_a_broken_one_leaves_the_last_good_policy(site):
    client = site.client("Enterprise")
    assert fields_of(client) == NINE
    edit(site, ENTERPRISE, " Charge", "")
    wait_for(lambda: fields_of(client) == NINE - {"Charge"})

    for good, broken, report in (("CpuTime", "CpuTim", "did you mean CpuTime?"), ("</Rule>", "</Rul>", "Rul")):
        edit(site, ENTERPRISE, good, broken)
        wait_for(lambda: fields_of(client) and report in site.log.read_text())  # noqa: B023
        assert fields_of(client) == NINE - {"Charge"}
        edit(site, ENTERPRISE, broken, good)

    edit(site, ENTERPRISE, " GridId", "")
    wait_for(lambda: fields_of(client) == NINE - {"Charge", "GridId"})

    edit(site, ENTERPRISE, "urn:guacs:grant", "urn:example:notify-the-lawyers")
    wait_for(lambda: is_refused(client))
    assert "urn:example:notify-the-lawyers" in site.log.read_text()


def is_refused(client):
    try:
        client.disclosure()
    except AccessDenied:
        return True
    return False


def test_waiting_messages_follow_a_new_policy_and_go_with_a_removed_caller(idle):
    install(idle, ENTERPRISE)
    site, port = idle.start(), free_port()
    hook = f"http://127.0.0.1:{port}"
    kept, removed = (
        site.client(token=site.add_caller(name, "--role", "Enterprise", "--notify", hook)) for name in ("kept", "gone")
    )
    pushed = Subscriber(kept.connection).subscribe(hook, ["JobCompleted", "JobFailed"], None, 600)
    Subscriber(removed.connection).subscribe(hook, ["JobCompleted"], None, 600)
    puller = Subscriber(kept.connection)
    pull_point = puller.create_pull_point()
    puller.subscribe(pull_point, ["JobCompleted", "JobFailed"], None, 600)
    site.client("Publisher").publish([ended(1, status="failed"), ended(2)])
    wait_for(lambda: site.log.read_text().count("cannot notify") == 2, what="both first posts to fail")

    edit(site, ENTERPRISE, " Charge", "")
    edit(site, ENTERPRISE, ">JobFailed<", ">JobAborted<")
    wait_for(lambda: not kept.disclosure().permission(Action.SUBSCRIBE, "JobFailed"))
    guacs("caller", "remove", "gone", "--site", site.folder)
    site.add_caller("gone", "--role", "Operator", "--notify", hook)

    receiver = Receiver(port=port)
    try:
        arrived = receiver.posts.get(timeout=60)
        site.client("Publisher").publish([ended(3)])
        arrived += receiver.posts.get(timeout=60)
        site.stop()
        with pytest.raises(queue.Empty):
            receiver.posts.get_nowait()
    finally:
        receiver.close()
    site.start()
    for messages in (arrived, puller.get_messages(pull_point, {})):
        assert [(each.value.job_id, each.sequence) for each in messages] == [("2", 1), ("3", 2)]
        assert filled(messages[0].value) == NINE - {"Charge"}
    assert {each.subscription for each in arrived} == {pushed.rpartition("/")[2]}


def test_a_grant_that_runs_until_a_time_ends_then_with_no_edit(idle, open_gate):
    def until(moment):
        return f"""<Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:dateTime-greater-than">
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#dateTime">{moment.isoformat()}</AttributeValue>
          <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:environment:current-dateTime"
            Category="urn:oasis:names:tc:xacml:3.0:attribute-category:environment" MustBePresent="true"
            DataType="http://www.w3.org/2001/XMLSchema#dateTime"/></Match></AllOf></AnyOf></Target>"""

    def fields():
        return gate.view(Caller("b", ("Enterprise",)), Action.READ, "JobHistory").fields

    gate = open_gate(idle)
    edit(idle, ENTERPRISE, " Charge", "")
    target, seconds, was_in_force = "<Target/>", 1, False
    while not was_in_force:  # on a busy machine, a short grant can end before it is loaded
        seconds *= 2
        assert seconds < 100
        end = datetime.now(UTC) + timedelta(seconds=seconds)
        edit(idle, ENTERPRISE, target, target := until(end))
        wait_for(lambda end=end: fields() == NINE - {"Charge"} or datetime.now(UTC) > end, 100)
        was_in_force = fields() == NINE - {"Charge"}
    wait_for(lambda: not fields(), 100)


def test_callers_with_equal_grants_have_equal_views_unless_there_are_pseudonyms(idle, open_gate):
    install(idle, "analyst.xml")
    gate = open_gate(idle)

    def view(name, *roles):
        return gate.view(Caller(name, roles), Action.READ, "JobHistory")

    assert view("b", "Enterprise") == view("c", "Enterprise")
    assert view("b", "Operator", "Enterprise", "Analyst") == view("c", "Administrator")
    assert view("b", "Analyst") != view("c", "Analyst")
