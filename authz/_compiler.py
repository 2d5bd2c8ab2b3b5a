"""Compile rules, policies and policy sets, collecting every problem on the way."""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from authz import model, names
from authz._combining import POLICY_ALGORITHMS, RULE_ALGORITHMS
from authz._deciding import CompiledPolicy, CompiledRule, Due, Duties
from authz._evaluation import (
    EITHER,
    Decide,
    Evaluation,
    IndeterminateError,
    Outcome,
    Test,
    failed,
    once,
)
from authz._expressions import Expressions, compile_match, unsupported
from authz._repository import Document, Repository
from authz._sharing import SharedTests
from authz._targets import Member, compile_target, index, indexable_part
from authz._xml import MAX_DEPTH
from authz.context import Assignment, DecidingRule, Obligation, PolicyIdentifier, Request
from authz.errors import PolicyError, Problem

_Node = TypeVar("_Node", bound=model.Node)
_T = TypeVar("_T")


def compile_roots(repository: Repository, roots: Sequence[Document], combine: str) -> Decide:
    if combine not in POLICY_ALGORITHMS:
        raise ValueError(unsupported("policy-combining algorithm", combine, POLICY_ALGORITHMS))
    compiler = _Compiler(repository)
    members = {document: compiler.document(document) for document in repository.documents}
    if compiler.problems:
        raise PolicyError(sorted(compiler.problems, key=lambda each: (each.source.file, each.source.line)))
    if len(roots) == 1 and combine == names.ONLY_ONE_APPLICABLE:
        return members[roots[0]].decide
    algorithm, candidates = POLICY_ALGORITHMS[combine], index([members[root] for root in roots])
    return lambda evaluation: algorithm(candidates(evaluation), evaluation)


class _Compiler:
    def __init__(self, repository: Repository) -> None:
        self.problems = list(repository.problems)
        self._repository = repository
        self._documents: dict[Document, Member] = {}
        self._shared: dict[Document, Member] = {}
        self._tests = SharedTests()
        self._open: list[Document] = []

    def document(self, document: Document) -> Member:
        if document not in self._documents:
            self._documents[document] = self._policy(document)
        return self._documents[document]

    def _member(self, node: Document | model.Reference) -> Member:
        if not isinstance(node, model.Reference):
            return self._policy(node)
        document = self._repository.resolve(node)
        if document is None:
            return _broken(f"{node.source}: the policy {node.id} is not available")
        if document in self._open:
            circle = " -> ".join(each.id for each in [*self._open[self._open.index(document) :], document])
            return self._refuse(node, f"the references go round in a circle: {circle}")
        member = self.document(document)
        return self._shared.setdefault(document, member._replace(decide=once(member.decide)))

    def _policy(self, policy: Document) -> Member:
        too_deep = f"policies and references are nested deeper than the limit of {MAX_DEPTH}"
        if len(self._open) >= MAX_DEPTH:
            return self._refuse(policy, too_deep)
        self._open.append(policy)
        if isinstance(policy, model.Policy):
            kind, algorithms, expressions = "rule", RULE_ALGORITHMS, Expressions(policy.variables)
            for variable in policy.variables:
                self._attempt(expressions.variable, variable)
            members = [self._rule(rule, policy, expressions) for rule in policy.rules]
        else:
            kind, algorithms, expressions = "policy", POLICY_ALGORITHMS, Expressions()
            members = [self._member(child) for child in policy.children]
        self._open.pop()
        applies, indexable = self._target(policy.target, policy.xacml_version)
        duties = self._duties(policy, expressions)
        height = 1 + max((member.height for member in members), default=0)
        if height > MAX_DEPTH:
            return self._refuse(policy, too_deep)
        if policy.algorithm not in algorithms:
            return self._refuse(policy, unsupported(f"{kind}-combining algorithm", policy.algorithm, algorithms))
        identifier = PolicyIdentifier(policy.id, policy.version, isinstance(policy, model.PolicySet))
        algorithm = algorithms[policy.algorithm]
        compiled = CompiledPolicy(applies, algorithm, index(members), duties, identifier, policy.xacml_version)
        return Member(compiled.decide, applies, indexable, height)

    def _rule(self, rule: model.Rule, policy: model.Policy, expressions: Expressions) -> Member:
        applies, indexable = self._target(rule.target, policy.xacml_version)
        condition = None
        if rule.condition and (own := self._attempt(expressions.condition, rule.condition)):
            condition = self._tests.condition(rule.condition, own)
        effect = Outcome(rule.effect, rules=(DecidingRule(rule.id, policy.id, rule.source),))
        compiled = CompiledRule(applies, condition, effect, self._duties(rule, expressions))
        return Member(compiled.decide, applies, indexable, height=0)

    def _target(self, target: model.Target, xacml_version: str) -> tuple[Test, model.Target]:
        known = len(self.problems)
        applies = compile_target(target, lambda match: self._attempt(compile_match, match) or _never, xacml_version)
        if len(self.problems) > known:
            return applies, ()
        return self._tests.target(target, xacml_version, applies), indexable_part(target, xacml_version)

    def _duties(self, owner: model.Rule | Document, expressions: Expressions) -> Duties | None:
        if not owner.obligations and not owner.advice:
            return None
        return Duties(
            tuple((each.effect, self._obligation(each, expressions)) for each in owner.obligations),
            tuple((each.effect, self._obligation(each, expressions)) for each in owner.advice),
        )

    def _obligation(self, node: model.ObligationExpression, expressions: Expressions) -> Due:
        compiled = [
            (each, values)
            for each in node.assignments
            if (values := self._attempt(expressions.values, each.expression))
        ]

        def build(evaluation: Evaluation) -> Obligation:
            assignments = tuple(
                Assignment(each.attribute_id, value, each.category, each.issuer)
                for each, values in compiled
                for value in values(evaluation)
            )
            return Obligation(node.id, assignments, node.source)

        if all(isinstance(each.expression, model.Literal) for each in node.assignments):
            return build(Evaluation(Request()))
        return build

    def _attempt(self, compile_node: Callable[[_Node], _T], node: _Node) -> _T | None:
        """None stands in for a faulty part. It is never run, because any problem refuses the whole load."""
        try:
            return compile_node(node)
        except PolicyError as error:
            self.problems += error.problems
            return None

    def _refuse(self, node: model.Node, cause: str) -> Member:
        self.problems.append(Problem(node.source, cause, names.PROCESSING_ERROR))
        return _broken(cause)


def _broken(message: str) -> Member:
    def applies(_: Evaluation) -> NoReturn:
        raise IndeterminateError(message)

    return Member(lambda _: failed(IndeterminateError(message), EITHER), applies)


def _never(_: Evaluation) -> bool:
    return False
