"""Folders, references, what is refused, and reloading."""

import logging

import pytest

from authz import model, names
from authz.context import Request
from authz.engine import load
from authz.errors import PolicyError, Problem
from authz.watch import WatchedPolicies
from tests.authz.policy_text import (
    any_of,
    apply,
    attribute,
    function,
    holding,
    match,
    obligation,
    obligation_ids,
    policy,
    policy_set,
    refer,
    role,
    role_policy,
    rule,
    save,
    value,
)

XSI = "http://www.w3.org/2001/XMLSchema-instance"
TRUE = value("true", "boolean")


def problems_of(*paths, **options):
    with pytest.raises(PolicyError) as refusal:
        load(*paths, **options)
    return [f"{each.source.file.name}:{each.source.line}: {each.cause}" for each in refusal.value.problems]


def when(condition):
    return policy(rule(condition=condition))


def variable(name, expression):
    return f'<VariableDefinition VariableId="{name}">{expression}</VariableDefinition>'


def use(name):
    return f'<VariableReference VariableId="{name}"/>'


def selector(extra):
    found = f'<AttributeSelector Category="c" DataType="{names.STRING}" MustBePresent="false" {extra}/>'
    return apply("string-is-in", value("a"), found)


REFUSALS = [
    ("", 1, "not well-formed XML"),
    (policy("<Rule>"), 3, "not well-formed XML"),
    ('<!DOCTYPE Policy [<!ENTITY e "x">]>' + policy(rule()), 1, "DOCTYPE is not allowed"),
    ("<Policy/>", 1, "found Policy in no namespace"),
    (policy(rule("Allow")), 2, "Effect"),
    (policy(rule().replace("<Target>", f'<Target xmlns:i="{XSI}" i:type="Unknown">')), 1, "Unknown"),
    (policy(rule(), "<Rules/>"), 3, "Rules"),
    (policy('<Rule RuleId="r"/>'), 2, "missing required attribute 'Effect'"),
    (policy(rule(), combine="3.0:deny-overides"), 1, "did you mean urn:oasis:names:tc:xacml:3.0:rule-combining"),
    (policy(rule(), combine="1.0:only-one-applicable"), 1, "only-one-applicable is not supported"),
    (policy(rule(), "<CombinerParameters/>"), 3, "CombinerParameters is not supported"),
    (policy(rule()).replace("<Target>", "<PolicyIssuer/><Target>", 1), 1, "PolicyIssuer is not supported"),
    (when(apply("string-equals")), 2, "did you mean urn:oasis:names:tc:xacml:1.0:function:string-equal?"),
    (when(apply("urn:oasis:names:tc:xacml:3.0:function:xpath-node-count")), 2, "xpath-node-count is not supported"),
    (when(value("1", "http://www.w3.org/2001/XMLSchema#decimal")), 2, "#decimal is not supported"),
    (when(apply("string-equal", value("a"), attribute("a"))), 2, "but is given (string, bag of string)"),
    (when(apply("not")), 2, "not takes (boolean), but is given ()"),
    (when(value("a")), 2, "a condition must be boolean"),
    (when(function("not")), 2, "first argument of a higher-order function"),
    (when(apply("any-of", TRUE)), 2, "must be a Function"),
    (when(apply("any-of", function("string-equal"), attribute("a"), attribute("b"))), 2, "just one bag"),
    (when(apply("string-regexp-match", value("(?i)a"), value("a"))), 2, "not a valid regular expression"),
    (when(selector('Path="//x:a"')), 2, "not a valid XPath"),
    (when(selector('Path="a" ContextSelectorId="i"')), 2, "ContextSelectorId is not supported"),
    (policy(rule(target=any_of(match("a", 1, "integer", by="add")))), 2, "cannot be a MatchId"),
    (when(use("v")), 2, "defines no variable v"),
    (policy(variable("v", apply("not", use("v"))), rule()), 2, "in terms of itself"),
    (policy(variable("v", TRUE), variable("v", TRUE), rule()), 3, "already defined on line 2"),
    (policy(variable(0, TRUE), *(variable(n + 1, use(n)) for n in range(64))), 66, "deeper than the limit of 64"),
    (when("<Apply>" * 70 + "</Apply>" * 70), 2, "limit of 64"),
    (policy(rule()) + " " * 2**23, 0, "limit of 8 MiB"),
    (policy_set(refer("elsewhere")), 2, "no file holds the policy elsewhere"),
    (policy_set(refer("set", "PolicySet")), 2, "circle: set -> set"),
]


@pytest.mark.parametrize(("text", "line", "cause"), REFUSALS, ids=[cause for *_, cause in REFUSALS])
def test_a_faulty_policy_is_refused_with_file_line_and_cause(tmp_path, text, line, cause):
    first, *_ = problems_of(save(tmp_path, bad=text))

    assert first.startswith(f"bad.xml:{line}: ")
    assert cause in first


def test_the_problems_of_all_files_and_rules_come_at_once(tmp_path):
    save(
        tmp_path,
        a=policy(rule("Allow"), rule("Forbid"), name="a"),
        b=policy(rule(condition=value(1)), rule(condition=use("v"))),
        c=policy_set(refer("a")),
    )

    assert [each.split(": ")[0] for each in problems_of(tmp_path)] == ["a.xml:2", "a.xml:3", "b.xml:2", "b.xml:3"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_and_commented_means_the_same(tmp_path, encoding):
    text = role_policy("José").replace(">José<", ">Jo<!-- a note -->sé<")
    (tmp_path / "Role.XML").write_text(text, encoding=encoding, newline="\r\n")

    assert load(tmp_path).decide(holding("José")).decision == "Permit"


def test_the_obligations_of_every_role_held_come_back_from_a_folder(tmp_path):
    engine = load(save(tmp_path, **{name: role_policy(name) for name in "abcd"}), combine=names.DENY_OVERRIDES)

    assert obligation_ids(engine.decide(holding("d", "b"))) == ["b", "d"]


def test_several_roots_need_an_algorithm(tmp_path):
    [problem] = problems_of(save(tmp_path, a=role_policy("a"), b=role_policy("b")))

    assert "several root policies (a.xml, b.xml)" in problem


def test_a_copied_file_must_get_a_new_id(tmp_path):
    [problem] = problems_of(save(tmp_path, a=role_policy("a"), copy=role_policy("a")), combine=names.DENY_OVERRIDES)

    assert problem.startswith("copy.xml:1: a version 1 is also in ")


def test_a_circle_of_references_is_refused(tmp_path):
    save(tmp_path, a=policy_set(refer("b", "PolicySet"), name="a"), b=policy_set(refer("a", "PolicySet"), name="b"))

    assert problems_of(tmp_path) == ["b.xml:2: the references go round in a circle: a -> b -> a"]


@pytest.mark.parametrize("step", [1, -1])
def test_an_overlong_chain_of_references_is_refused_in_either_file_order(tmp_path, step):
    chain = {f"s{n}": policy_set(refer(f"s{n + step}", "PolicySet"), name=f"s{n}") for n in range(101, 400)}
    save(tmp_path, s100=policy_set(name="s100"), s400=policy_set(name="s400"), **chain)

    assert "deeper than the limit of 64" in problems_of(tmp_path, combine=names.DENY_OVERRIDES)[0]


@pytest.mark.parametrize(
    ("versions", "chosen"),
    [
        ("", "2"),
        ('Version="1.*"', "1.10"),
        ('Version="1.+"', "1.10.1"),
        ('Version="1.2"', "1.2"),
        ('LatestVersion="1.9"', "1.2"),
        ('EarliestVersion="1.*" LatestVersion="1.*"', "1.10.1"),
    ],
)
def test_a_reference_takes_the_latest_accepted_version_and_the_others_lie_idle(tmp_path, versions, chosen):
    files = {v: policy(rule(), obligation(v), version=v) for v in ["1.2", "1.10", "1.10.1", "2"]}
    save(tmp_path, root=policy_set(refer("policy", versions=versions)), **files)

    assert obligation_ids(load(tmp_path, combine=names.DENY_OVERRIDES).decide(Request())) == [chosen]


def test_a_reference_to_no_existing_version_says_which_there_are(tmp_path):
    save(tmp_path, root=policy_set(refer("policy", versions='EarliestVersion="1.1"')), old=policy(rule()))

    assert problems_of(tmp_path) == ["root.xml:2: no file holds the policy policy in an accepted version; there is 1"]


def test_the_model_pairs_literals_with_the_attributes_that_they_must_equal(tmp_path):
    fields = apply("string-bag", value("CpuTime"), value("Queue"))
    save(
        tmp_path,
        p=policy(
            rule(condition=apply("string-at-least-one-member-of", attribute("field"), fields)),
            rule(condition=apply("any-of", function("string-equal"), value("read"), attribute("action"))),
            rule(target=any_of(match("field", "^Cpu", by="regexp-match")), then=obligation("rows")),
            target=role("partner"),
        ),
    )
    [document] = load(tmp_path).documents

    assert [
        (each.attribute_id, literal.text, literal.source.line) for each, literal in model.comparisons(document)
    ] == [
        (names.ROLE, "partner", 1),
        ("field", "CpuTime", 2),
        ("field", "Queue", 2),
        ("action", "read", 3),
    ]
    assert [each.id for each in model.walk(document) if isinstance(each, model.ObligationExpression)] == ["rows"]


@pytest.fixture
def watched(tmp_path):
    return WatchedPolicies(save(tmp_path, a=role_policy("a")), combine=names.DENY_OVERRIDES, interval=0)


def test_added_and_removed_files_take_effect(tmp_path, watched):
    save(tmp_path, b=role_policy("b"))
    assert obligation_ids(watched.decide(holding("a", "b"))) == ["a", "b"]

    for file in tmp_path.iterdir():
        file.unlink()
    assert watched.decide(holding("a", "b")).decision == "NotApplicable"
    assert watched.current().generation == 3


def test_a_broken_edit_is_logged_once_and_the_last_good_policy_stays(tmp_path, watched, caplog):
    save(tmp_path, a=policy(rule("Allow")))

    assert [watched.decide(holding("a")).decision for _ in range(3)] == ["Permit"] * 3
    [record] = [each for each in caplog.records if each.levelno == logging.ERROR]
    assert "a.xml:2" in record.getMessage()
    assert (watched.current().generation, len(watched.problems)) == (1, 1)

    save(tmp_path, a=policy(rule("Deny")))
    assert (watched.decide(holding("a")).decision, watched.problems) == ("Deny", ())


def test_a_vanished_folder_leaves_the_last_good_policy(tmp_path, watched):
    (tmp_path / "a.xml").unlink()
    tmp_path.rmdir()

    assert watched.decide(holding("a")).decision == "Permit"
    assert "cannot be read" in watched.problems[0].cause


def test_editors_files_are_ignored(tmp_path, watched):
    for name in [".a.xml.swp", "a.xml~", "#a.xml#", "a.xml.bak", "._a.xml", "~$a.xml", "4913"]:
        (tmp_path / name).write_text("not XML")
    (tmp_path / ".#a.xml").symlink_to("nowhere")

    assert (watched.current().generation, watched.problems) == (1, ())


def test_files_are_not_looked_at_again_within_the_interval(tmp_path):
    watched = WatchedPolicies(save(tmp_path, a=role_policy("a")), interval=3600)
    save(tmp_path, a=policy(rule("Deny")))

    assert watched.decide(holding("a")).decision == "Permit"


def test_the_callers_own_check_can_refuse_an_edit(tmp_path):
    def only_a(engine):
        if strangers := [Problem(each.source, "unknown role") for each in engine.roots if each.id != "a"]:
            raise PolicyError(strangers)

    watched = WatchedPolicies(save(tmp_path, a=role_policy("a")), check=only_a, interval=0)
    save(tmp_path, a=role_policy("typo"))

    assert watched.decide(holding("a")).decision == "Permit"
    assert watched.problems[0].cause == "unknown role"
