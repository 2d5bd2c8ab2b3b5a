"""Read a policy file of any XACML version into the model."""

from pathlib import Path

from authz import _xml, model, names
from authz._xml import Element, children, flag, grandchildren, name_of, token
from authz.context import Decision
from authz.errors import PolicyError, Problem, Source

_LEGACY_CATEGORIES = {
    "SubjectAttributeDesignator": names.SUBJECT,
    "ResourceAttributeDesignator": names.RESOURCE,
    "ActionAttributeDesignator": names.ACTION,
    "EnvironmentAttributeDesignator": names.ENVIRONMENT,
}
_MATCH_ANYTHING = ("AnySubject", "AnyResource", "AnyAction")
_XPATH_1 = "http://www.w3.org/tr/1999/rec-xpath-19991116"  # the standard itself spells it in two cases


def read_policy(file: Path) -> model.Policy | model.PolicySet:
    try:
        root = _xml.parse(_xml.read_bytes(file))
        version = _xml.version_of(root, _xml.POLICY_NAMESPACES, "Policy", "PolicySet")
        faults = _xml.schema_faults(root)
    except _xml.XmlError as error:
        faults = [error]
    if faults:
        raise PolicyError(Problem(Source(file, fault.line), fault.cause) for fault in faults)
    reader = _Reader(file, version)
    policy = reader.policy(root)
    if reader.problems:
        raise PolicyError(reader.problems)
    return policy


class _Reader:
    """Reads elements that have passed the schema."""

    def __init__(self, file: Path, xacml_version: str) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._xacml_version = xacml_version

    def policy(self, element: Element) -> model.Policy | model.PolicySet:
        for child in element:
            if name_of(child) == "PolicyIssuer":
                self._refuse(child, "PolicyIssuer is not supported: it belongs to the delegation profile")
            elif name_of(child).endswith("CombinerParameters"):
                self._refuse(child, f"{name_of(child)} is not supported: no standard algorithm takes parameters")
        kind = name_of(element)
        shared = (
            self._source(element),
            token(element, f"{kind}Id"),
            _description(element),
            self._target(element),
            self._obligations(element),
            self._advice(element),
            token(element, "Version", "1.0"),
            self._xacml_version,
        )
        if kind == "PolicySet":
            members = children(element, "Policy", "PolicySet", "PolicyIdReference", "PolicySetIdReference")
            return model.PolicySet(*shared, token(element, "PolicyCombiningAlgId"), tuple(map(self._member, members)))
        variables = tuple(
            model.Variable(self._source(each), token(each, "VariableId"), self._expression(each[0]))
            for each in children(element, "VariableDefinition")
        )
        rules = tuple(map(self._rule, children(element, "Rule")))
        return model.Policy(*shared, token(element, "RuleCombiningAlgId"), variables, rules)

    def _member(self, element: Element) -> model.Policy | model.PolicySet | model.Reference:
        if not name_of(element).endswith("Reference"):
            return self.policy(element)
        return model.Reference(
            self._source(element),
            (element.text or "").strip(),
            is_set=name_of(element) == "PolicySetIdReference",
            version=element.get("Version"),
            earliest=element.get("EarliestVersion"),
            latest=element.get("LatestVersion"),
        )

    def _rule(self, element: Element) -> model.Rule:
        condition = None
        for each in children(element, "Condition"):
            condition = self._expression(each if self._xacml_version == "1.1" else each[0])
        return model.Rule(
            self._source(element),
            token(element, "RuleId"),
            _description(element),
            self._target(element),
            self._obligations(element),
            self._advice(element),
            Decision(token(element, "Effect")),
            condition,
        )

    def _target(self, owner: Element) -> model.Target:
        # Subjects/Subject/SubjectMatch and its kin have the shape of AnyOf/AllOf/Match.
        return tuple(
            tuple(tuple(map(self._match, all_of)) for all_of in any_of)
            for any_of in grandchildren(owner, "Target")
            if not children(any_of, *_MATCH_ANYTHING)
        )

    def _match(self, element: Element) -> model.Match:
        literal, attribute = element
        return model.Match(
            self._source(element), token(element, "MatchId"), self._literal(literal), self._attribute(attribute)
        )

    def _expression(self, element: Element) -> model.Expression:
        match name_of(element):
            case "Apply" | "Condition":
                arguments = tuple(self._expression(each) for each in element if name_of(each) != "Description")
                return model.Apply(self._source(element), token(element, "FunctionId"), arguments)
            case "AttributeValue":
                return self._literal(element)
            case "Function":
                return model.FunctionReference(self._source(element), token(element, "FunctionId"))
            case "VariableReference":
                return model.VariableReference(self._source(element), token(element, "VariableId"))
        return self._attribute(element)

    def _literal(self, element: Element) -> model.Literal:
        if len(element):
            self._refuse(element, "a value must be plain text: no supported data type holds elements")
        return model.Literal(self._source(element), token(element, "DataType"), element.text or "")

    def _attribute(self, element: Element) -> model.Designator | model.Selector:
        if name_of(element) == "AttributeSelector":
            return self._selector(element)
        implied = _LEGACY_CATEGORIES.get(name_of(element), "")
        return model.Designator(
            self._source(element),
            token(element, "Category") or token(element, "SubjectCategory", implied),
            token(element, "AttributeId"),
            token(element, "DataType"),
            element.get("Issuer"),
            flag(element, "MustBePresent"),
        )

    def _selector(self, element: Element) -> model.Selector:
        if "ContextSelectorId" in element.attrib:
            self._refuse(element, "ContextSelectorId is not supported; start the Path at the content's root")
        declared = (each.findtext("{*}*/{*}XPathVersion") for each in element.iterancestors())
        if next(filter(None, declared), _XPATH_1).strip().lower() != _XPATH_1:
            self._refuse(element, "selectors support XPath 1.0 only, but XPathVersion names another")
        return model.Selector(
            self._source(element),
            token(element, "Category") if self._xacml_version == "3.0" else None,
            token(element, "Path") or token(element, "RequestContextPath"),
            tuple((prefix, uri) for prefix, uri in element.nsmap.items() if prefix),
            token(element, "DataType"),
            flag(element, "MustBePresent"),
        )

    def _obligations(self, owner: Element) -> tuple[model.ObligationExpression, ...]:
        found = grandchildren(owner, "ObligationExpressions" if self._xacml_version == "3.0" else "Obligations")
        return tuple(self._obligation(each, "ObligationId", "FulfillOn") for each in found)

    def _advice(self, owner: Element) -> tuple[model.ObligationExpression, ...]:
        found = grandchildren(owner, "AdviceExpressions")
        return tuple(self._obligation(each, "AdviceId", "AppliesTo") for each in found)

    def _obligation(self, element: Element, id_name: str, effect_name: str) -> model.ObligationExpression:
        assignments = tuple(
            model.AssignmentExpression(
                self._source(each),
                token(each, "AttributeId"),
                self._expression(each[0]) if self._xacml_version == "3.0" else self._literal(each),
                token(each, "Category") or None,
                each.get("Issuer"),
            )
            for each in element
        )
        effect = Decision(token(element, effect_name))
        return model.ObligationExpression(self._source(element), token(element, id_name), effect, assignments)

    def _source(self, element: Element) -> Source:
        return Source(self._file, element.sourceline or 0)

    def _refuse(self, element: Element, cause: str) -> None:
        self.problems.append(Problem(self._source(element), cause))


def _description(element: Element) -> str:
    return " ".join(element.findtext("{*}Description", "").split())
