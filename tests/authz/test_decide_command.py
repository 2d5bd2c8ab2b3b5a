import pytest
from click.testing import CliRunner
from lxml import etree

from authz import names
from authz.commands import decide
from tests.authz.policy_text import policy, policy_set, refer, request_text, role_policy, rule, save, subject_text


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path, request=request_text(subject_text("a")), a=role_policy("a")))

    def run(arguments, **files):
        save(tmp_path, **files)
        return CliRunner().invoke(decide, arguments, catch_exceptions=False)

    return run


def answers(run):
    return [
        (each.findtext("{*}Decision"), each.find("{*}Status/{*}StatusCode").get("Value"))
        for each in etree.fromstring(run.stdout_bytes)
    ]


def test_a_refused_policy_gives_a_response_a_message_and_status_1(run):
    done = run("request.xml bad.xml", bad=policy(rule("Allow")))

    assert (answers(done), done.exit_code) == ([("Indeterminate", names.SYNTAX_ERROR)], 1)
    assert "bad.xml:2: " in done.stderr


def test_swapped_arguments_are_explained(run):
    done = run("a.xml request.xml")

    assert (answers(done), done.exit_code) == ([("Indeterminate", names.SYNTAX_ERROR)], 1)
    assert "expected an XACML Request" in done.stderr


def test_a_missing_reference_is_reported_and_is_indeterminate_once_reached(run):
    done = run("request.xml root.xml", root=policy_set(refer("a")))

    assert answers(done) == [("Indeterminate", names.PROCESSING_ERROR)]
    assert "no file holds the policy a" in done.stderr


def test_a_circle_through_a_referenced_file_is_refused(run):
    root, other = policy_set(refer("other", "PolicySet")), policy_set(refer("set", "PolicySet"), name="other")

    done = run("request.xml root.xml --ref other.xml", root=root, other=other)

    assert done.exit_code == 1
    assert "circle" in done.stderr


def test_a_spare_reference_does_not_decide(run):
    done = run("request.xml root.xml --ref a.xml --ref no.xml", root=policy_set(refer("a")), no=policy(rule("Deny")))

    assert (answers(done), done.stderr) == ([("Permit", names.OK)], "")


def test_root_files_may_not_both_apply_unless_an_algorithm_is_named(run):
    assert answers(run("request.xml a.xml no.xml", no=policy(rule("Deny")))) == [
        ("Indeterminate", names.PROCESSING_ERROR)
    ]
    assert answers(run("request.xml a.xml no.xml --combine deny-overrides")) == [("Deny", names.OK)]


def test_the_roles_in_a_folder_add_up(run, tmp_path):
    (tmp_path / "roles").mkdir()
    save(tmp_path / "roles", a=role_policy("a"), b=role_policy("b"))

    done = run(f"request.xml roles --attribute subject {names.ROLE} b")

    assert [each.get("ObligationId") for each in etree.fromstring(done.stdout_bytes).iter("{*}Obligation")] == [
        "a",
        "b",
    ]


def test_a_repeated_category_asks_for_one_decision_each(run):
    done = run("two.xml a.xml", two=request_text(subject_text("b"), subject_text("a")))

    assert answers(done) == [("NotApplicable", names.OK), ("Permit", names.OK)]


def test_too_many_decisions_are_refused(run):
    done = run("many.xml a.xml", many=request_text(*(f'<Attributes Category="c{n}"/>' * 2 for n in range(40))))

    assert answers(done) == [("Indeterminate", names.SYNTAX_ERROR)]
    assert "limit of 10000 decisions" in done.stderr


def test_a_combined_decision_is_refused_and_not_ignored(run):
    text = request_text(subject_text("a"), options='ReturnPolicyIdList="false" CombinedDecision="true"')

    assert answers(run("combined.xml a.xml", combined=text)) == [("Indeterminate", names.PROCESSING_ERROR)]
