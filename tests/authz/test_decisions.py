"""Combining, obligations, variables, selectors and the index."""

import random

import pytest

from authz import _targets, names
from authz._context_xml import read_question
from authz._evaluation import Evaluation
from authz.context import PolicyIdentifier, Request, Value
from authz.engine import load
from tests.authz.policy_text import (
    FUNCTION_IDS,
    any_of,
    apply,
    attribute,
    decide,
    holding,
    match,
    obligation,
    obligation_ids,
    policy,
    policy_set,
    refer,
    request_text,
    role,
    role_policy,
    rule,
    save,
    value,
)

FAILING = any_of(match("absent", "x", required=True))
RULES = {
    "Permit": rule("Permit"),
    "Deny": rule("Deny"),
    "None": rule(target=role("nobody")),
    "?P": rule("Permit", target=FAILING),
    "?D": rule("Deny", target=FAILING),
}
POLICIES = {name: policy(text) for name, text in RULES.items()} | {"?DP": policy(RULES["?D"], RULES["?P"])}


def extended_decision(folder, text):
    """Tell the three kinds of Indeterminate apart by how the policy combines with a sibling."""
    decision = decide(folder, text).decision
    if decision != "Indeterminate":
        return "None" if decision == "NotApplicable" else decision
    could_deny = decide(folder, policy_set(text, POLICIES["Permit"])).decision != "Permit"
    could_permit = decide(folder, policy_set(text, POLICIES["Deny"], combine="3.0:permit-overrides")).decision != "Deny"
    return "?" + "D" * could_deny + "P" * could_permit


@pytest.mark.parametrize(
    ("algorithm", "members", "expected"),
    [
        ("3.0:deny-overrides", "?DP Permit Deny", "Deny"),
        ("3.0:deny-overrides", "?P Permit", "Permit"),
        ("3.0:deny-overrides", "Permit ?D", "?DP"),
        ("3.0:deny-overrides", "?P ?D", "?DP"),
        ("3.0:deny-overrides", "?D None", "?D"),
        ("3.0:ordered-deny-overrides", "None ?P", "?P"),
        ("3.0:permit-overrides", "?D Deny", "Deny"),
        ("3.0:permit-overrides", "?P Deny", "?DP"),
        ("3.0:ordered-permit-overrides", "?P", "?P"),
        ("3.0:deny-unless-permit", "?P None", "Deny"),
        ("3.0:permit-unless-deny", "?D None", "Permit"),
        ("3.0:permit-unless-deny", "Permit Deny", "Deny"),
        ("1.0:deny-overrides", "Permit ?P", "Deny"),
        ("1.1:ordered-deny-overrides", "None Permit", "Permit"),
        ("1.0:permit-overrides", "?P Deny", "Deny"),
        ("1.1:ordered-permit-overrides", "?D None", "?DP"),
        ("1.0:first-applicable", "None ?P Deny", "?DP"),
        ("1.0:first-applicable", "None None None", "None"),
        ("1.0:only-one-applicable", "Permit None", "?DP"),
    ],
)
def test_policies_combine_as_specified(tmp_path, algorithm, members, expected):
    text = policy_set(*(POLICIES[each] for each in members.split()), combine=algorithm)

    assert extended_decision(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("algorithm", "members", "expected"),
    [
        ("1.0:deny-overrides", "?D", "?DP"),
        ("1.0:deny-overrides", "?P", "?P"),
        ("1.1:ordered-deny-overrides", "?P Permit", "Permit"),
        ("1.0:permit-overrides", "?P Deny", "?DP"),
        ("1.1:ordered-permit-overrides", "?D", "?D"),
    ],
)
def test_rules_combine_as_the_legacy_algorithms_specify(tmp_path, algorithm, members, expected):
    assert extended_decision(tmp_path, policy(*map(RULES.get, members.split()), combine=algorithm)) == expected


@pytest.mark.parametrize(("member", "expected"), [("Permit", "?P"), ("Deny", "?D"), ("None", "None"), ("?D", "?D")])
def test_a_policy_whose_target_fails_keeps_the_effect_that_it_could_have_had(tmp_path, member, expected):
    assert extended_decision(tmp_path, policy(RULES[member], target=FAILING)) == expected


def test_every_permitting_rule_gives_its_obligations_and_is_named(tmp_path):
    rules = [rule(name=name, then=obligation(name)) for name in ("first", "second")]

    result = decide(tmp_path, policy(*rules, RULES["None"], obligation("on-deny", effect="Deny")))

    assert obligation_ids(result) == ["first", "second"]
    assert [(each.id, each.policy_id, each.source.line) for each in result.rules] == [
        ("first", "policy", 2),
        ("second", "policy", 3),
    ]


def test_an_obligation_that_cannot_be_evaluated_makes_the_decision_indeterminate(tmp_path):
    result = decide(tmp_path, policy(rule(), obligation("o", attribute("absent", required=True))))

    assert (result.decision, result.status, result.obligations) == ("Indeterminate", names.MISSING_ATTRIBUTE, ())


def test_variables_may_come_in_any_order_and_shared_ones_are_evaluated_once(tmp_path):
    doubling = [
        f'<VariableDefinition VariableId="v{n}">'
        + (apply("integer-add", f'<VariableReference VariableId="v{n - 1}"/>' * 2) if n else value(1, "integer"))
        + "</VariableDefinition>"
        for n in range(30, -1, -1)
    ]

    result = decide(tmp_path, policy(rule(then=obligation("o", '<VariableReference VariableId="v30"/>')), *doubling))

    assert result.obligations[0].texts("x") == (str(2**30),)


def test_a_role_inherited_along_many_paths_gives_its_obligations_once(tmp_path):
    levels = {
        f"level{n}": policy_set(*[refer(f"level{n - 1}", "PolicySet")] * 2, name=f"level{n}") for n in range(1, 40)
    }
    head = policy_set(refer("level39", "PolicySet"), target=role("head"))
    engine = load(
        save(tmp_path, head=head, level0=policy_set(policy(rule(), obligation("o")), name="level0"), **levels)
    )

    assert obligation_ids(engine.decide(holding("head"))) == ["o"]
    assert engine.decide(holding("guest")).decision == "NotApplicable"


def test_the_applicable_policies_are_listed_on_request(tmp_path):
    text = policy_set(role_policy("a"), role_policy("b"), version="2.1")

    listed = decide(tmp_path, text, Request(holding("b").attributes, return_policy_ids=True)).policies

    assert listed == (PolicyIdentifier("b", "1", False), PolicyIdentifier("set", "2.1", True))
    assert decide(tmp_path, text, holding("b")).policies is None


RECORD = '<r:record xmlns:r="urn:r" ward="7"><r:age>41</r:age><r:age>42</r:age></r:record>'


@pytest.mark.parametrize(
    ("path", "status", "texts"),
    [
        ("m:record/m:age/text()", names.OK, ["41", "42"]),
        ("/m:record/@ward", names.OK, ["7"]),
        ("//m:weight", names.MISSING_ATTRIBUTE, []),
        ("count(//m:age)", names.SYNTAX_ERROR, []),
    ],
)
def test_a_selector_reads_the_content_of_its_category(tmp_path, path, status, texts):
    selector = (
        f'<AttributeSelector xmlns:m="urn:r" Category="c" Path="{path}" DataType="{names.INTEGER}" '
        'MustBePresent="true"/>'
    )
    question = read_question(
        request_text(f'<Attributes Category="c"><Content>{RECORD}</Content></Attributes>').encode()
    )

    result = decide(tmp_path, policy(rule(then=obligation("o", selector))), *question.requests)

    assert (result.status, [text for each in result.obligations for text in each.texts("x")]) == (status, texts)


def policy_2(resource_attribute):
    def section(kind, source):
        test = f'<{kind}Match MatchId="{FUNCTION_IDS["string-equal"]}">{value("42")}{source}</{kind}Match>'
        return f"<{kind}s><{kind}>{test}</{kind}></{kind}s>"

    subject = section("Subject", f'<SubjectAttributeDesignator AttributeId="a" DataType="{names.STRING}"/>')
    rules = (
        f'<Rule RuleId="r" Effect="Permit"><Target>{subject}{section("Resource", resource_attribute)}</Target></Rule>'
    )
    return (
        '<Policy xmlns="urn:oasis:names:tc:xacml:2.0:policy:schema:os" PolicyId="p" '
        'RuleCombiningAlgId="urn:oasis:names:tc:xacml:1.0:rule-combining-algorithm:deny-overrides">'
        f"<Target/>{rules * 3}</Policy>"
    )


def test_a_version_2_selector_starts_at_the_request(tmp_path):
    context = "urn:oasis:names:tc:xacml:2.0:context:schema:os"
    text = policy_2(
        f'<AttributeSelector xmlns:c="{context}" xmlns:m="urn:r" DataType="{names.STRING}" '
        'RequestContextPath="c:Resource/c:ResourceContent/m:record/m:age/text()"/>'
    )
    question = read_question(
        f'<Request xmlns="{context}"><Subject><Attribute AttributeId="a" DataType="{names.STRING}">'
        f"<AttributeValue>42</AttributeValue></Attribute></Subject><Resource><ResourceContent>{RECORD}"
        "</ResourceContent></Resource><Action/><Environment/></Request>".encode()
    )

    assert decide(tmp_path, text, *question.requests).decision == "Permit"
    assert decide(tmp_path, text, Request.of(subject={"a": "42"})).decision == "Indeterminate"


def test_in_version_2_an_error_in_a_target_outweighs_a_mismatch(tmp_path):
    required = f'<ResourceAttributeDesignator AttributeId="b" DataType="{names.STRING}" MustBePresent="true"/>'

    assert decide(tmp_path, policy_2(required), Request.of(resource={"b": "42"})).decision == "NotApplicable"
    assert decide(tmp_path, policy_2(required)).decision == "Indeterminate"
    assert decide(tmp_path, policy(rule(target=role("nobody") + FAILING))).decision == "NotApplicable"


def test_the_index_never_changes_a_result(tmp_path, monkeypatch):
    chance = random.Random(4)

    def some(make, least, most):
        return [make() for _ in range(chance.randint(least, most))]

    def a_match():
        by = chance.choice(["equal", "equal", "equal", "less-than"])
        return match(chance.choice("abc"), chance.randint(1, 3), "integer", chance.random() < 0.2, by)

    def a_target():
        return "".join(some(lambda: any_of(*some(lambda: "".join(some(a_match, 1, 2)), 1, 2)), 0, 2))

    def a_rule():
        effect = chance.choice(["Permit", "Permit", "Deny"])
        return rule(effect, target=a_target(), then=obligation(f"o{chance.random()}", effect=effect))

    def a_bag():
        return some(lambda: Value(names.INTEGER, chance.choice(["1", "2", "3", "03", "4", "4", "bad"])), 0, 2)

    decisions = set()
    for algorithm in [
        "3.0:deny-overrides",
        "1.0:permit-overrides",
        "1.0:first-applicable",
        "1.0:only-one-applicable",
    ] * 8:
        members = some(lambda: policy(*some(a_rule, 1, 5), target=a_target()), 3, 6)
        indexed = load(save(tmp_path, policy=policy_set(*members, combine=algorithm)))
        with monkeypatch.context() as patch:
            patch.setattr(_targets, "_MIN_TO_INDEX", 99)
            plain = load(tmp_path)
        requests = some(lambda: Request.of(subject={name: a_bag() for name in "abc"}), 40, 40)

        assert indexed.decide_all(requests) == plain.decide_all(requests)
        decisions |= {each.decision for each in plain.decide_all(requests)}
    assert len(decisions) == 4


def test_a_decision_looks_at_no_more_attributes_with_many_roles_than_with_three(tmp_path, monkeypatch):
    looks = []
    bag = Evaluation.bag
    monkeypatch.setattr(Evaluation, "bag", lambda self, key: looks.append(key) or bag(self, key))

    def looks_with(count):
        roles = [policy(rule(), target=any_of(match("act", "read")) + role(f"r{n}")) for n in range(count)]
        looks.clear()
        result = decide(tmp_path, policy_set(*roles), Request.of(subject={"act": "read", names.ROLE: "r2"}))
        assert result.decision == "Permit"
        return len(looks)

    assert looks_with(300) == looks_with(3)


@pytest.mark.parametrize(
    "part",
    [
        {"condition": apply("boolean-one-and-only", attribute("absent", "boolean"))},
        {"target": any_of(match("absent", "x", required=True))},
    ],
)
def test_an_error_in_a_part_that_several_policies_repeat_names_its_own_file_and_line(tmp_path, part):
    texts = {name: policy(*[""] * at, rule(**part), name=name, target=role(name)) for at, name in enumerate("abc")}
    engine = load(save(tmp_path, **texts), combine=names.DENY_OVERRIDES)
    for line, name in enumerate("abc", 2):
        assert engine.decide(holding(name)).message.startswith(f"{tmp_path / name}.xml:{line}: ")


def test_the_same_condition_reads_each_policys_own_variable(tmp_path):
    def defining(name, truth):
        variable = f'<VariableDefinition VariableId="open">{value(truth, "boolean")}</VariableDefinition>'
        condition = apply("and", '<VariableReference VariableId="open"/>')
        return policy(variable, rule(condition=condition), name=name, target=role(name))

    engine = load(save(tmp_path, a=defining("a", "true"), b=defining("b", "false")), combine=names.DENY_OVERRIDES)
    assert [engine.decide(holding(name)).decision for name in "ab"] == ["Permit", "NotApplicable"]
