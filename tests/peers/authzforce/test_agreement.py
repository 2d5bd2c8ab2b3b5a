"""Our engine and gate against AuthzForce CE, on the policies that we ship."""

from itertools import combinations, product

import pytest

from authz import names
from guacs.access.callers.caller import Caller
from guacs.access.checks import load_policies, roles_in
from guacs.access.gate import Gate
from guacs.access.grants import request_for
from guacs.protocol.properties import ACTIONS
from guacs.protocol.record import FIELD
from guacs.protocol.view import Action
from guacs.site import Site
from tests.peers.authzforce.peer import AuthzForce
from tests.support import needs
from tests.support.site import guacs

needs.programs("mvn", "java", "javac")


def obligations_in(response):
    return sorted(
        (each.get("ObligationId"), sorted((part.get("AttributeId"), part.text.split()) for part in each))
        for each in response.iter("{*}Obligation")
    )


def fields_in(obligations):
    listed = {name for _, parts in obligations for part, words in parts if part == "urn:guacs:fields" for name in words}
    return set(FIELD) if "*" in listed else listed


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_authzforce_agrees_on_every_role_action_property_and_field(tmp_path):
    guacs("init", tmp_path / "site", "--name", "A")
    policies = tmp_path / "site/policies"
    # The example that replaces Enterprise takes another name, so that it can stand beside the shipped one.
    for file in (*(needs.CHECKOUT / "examples/policies").glob("*.xml"), policies / "enterprise.role.xml"):
        (policies / f"example-{file.name}").write_text(file.read_text().replace("Enterprise", "Subscriber"))
    engine = load_policies(policies)
    roles = [*roles_in(engine), "Stranger"]
    held = [*combinations(roles, 1), *combinations(roles, 2)]
    callers = [Caller("partner", each, "joão", projects=("clima", "mar fundo")) for each in held]
    callers += [Caller("partner", each) for each in held if {"Researcher", "Lead"} & set(each)]
    cases = list(product(callers, product(Action, ACTIONS)))

    responses, _ = AuthzForce(tmp_path).decide(policies, [request_for(*case) for case in cases])

    decisions = set()
    with Site(tmp_path / "site") as site:
        gate = Gate(site)
        for (caller, (action, name)), response in zip(cases, responses, strict=True):
            ours, theirs = engine.decide(request_for(caller, (action, name))), obligations_in(response)
            status = response.find(".//{*}StatusCode")
            case = (caller.roles, caller.user, action, name)
            assert ours.decision == response.findtext(".//{*}Decision"), case
            assert ours.status == (names.OK if status is None else status.get("Value")), case
            stated = sorted(
                (each.id, sorted((part.attribute_id, part.value.text.split()) for part in each.assignments))
                for each in ours.obligations
            )
            # A policy that two roles share may state its obligation once or twice.
            assert set(map(repr, stated)) == set(map(repr, theirs)), case
            if action in ACTIONS[name]:
                assert gate.view(caller, action, name).fields == fields_in(theirs), case
            decisions.add(ours.decision)
        gate.close()
    assert decisions == {"Permit", "NotApplicable"}
