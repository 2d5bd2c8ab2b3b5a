"""Write policy files: a new role, or more grants for one that exists."""

from collections.abc import Mapping, Sequence
from textwrap import indent, wrap
from xml.sax.saxutils import escape

from authz import names
from guacs.access.grants import ALL, FIELDS, GRANT, PSEUDONYMS, ROWS, Ask, describe_test, in_order
from guacs.protocol.record import FIELD
from guacs.protocol.view import Action, Grant

_FUNCTION = "urn:oasis:names:tc:xacml:1.0:function:"
_RULES_COMBINE = "urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides"


def role_policy(role: str, properties: Mapping[Action, Sequence[str]], grant: Grant) -> str:
    """`role` must be a valid name, which needs no escaping."""
    rules = "\n".join(_rule(action, listed) for action, listed in properties.items() if listed)
    return f"""\
<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:role:{role}" Version="1.0"
    PolicyCombiningAlgId="{names.DENY_OVERRIDES}">
{indent(_target(role, names.SUBJECT, names.ROLE), "  ")}
  <Policy PolicyId="urn:guacs:rules:{role}" Version="1.0"
      RuleCombiningAlgId="{_RULES_COMBINE}">
    <Target/>
{indent(rules, "    ")}
{indent(_obligation(grant), "    ")}
  </Policy>
</PolicySet>
"""


def limited_policy(policy_id: str, role: str, asks: Sequence[Ask], permissions: str) -> str:
    """Gives the role what `permissions`, a policy set, says of these actions and properties, and of no others."""
    pairs = (
        f"{_match(action, names.ACTION, names.ACTION_ID)}\n{_match(name, names.RESOURCE, names.RESOURCE_ID)}"
        for action, name in asks
    )
    alternatives = "\n".join(f"<AllOf>\n{indent(pair, '  ')}\n</AllOf>" for pair in pairs)
    return f"""\
<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="{policy_id}" Version="1.0"
    PolicyCombiningAlgId="{names.DENY_OVERRIDES}">
  <Description>Only this Target's actions and properties are granted. Delete the file to take them back.</Description>
  <Target>
    <AnyOf><AllOf>
{indent(_match(role, names.SUBJECT, names.ROLE), "      ")}
    </AllOf></AnyOf>
    <AnyOf>
{indent(alternatives, "      ")}
    </AnyOf>
  </Target>
  {permissions}
</PolicySet>
"""


def _rule(action: Action, properties: Sequence[str]) -> str:
    values = "\n".join(map(_value, properties))
    return f"""\
<Rule RuleId="{action}" Effect="Permit">
{indent(_target(action, names.ACTION, names.ACTION_ID), "  ")}
  <Condition><Apply FunctionId="{_FUNCTION}string-at-least-one-member-of">
{indent(_designator(names.RESOURCE, names.RESOURCE_ID), "    ")}
    <Apply FunctionId="{_FUNCTION}string-bag">
{indent(values, "      ")}
    </Apply>
  </Apply></Condition>
</Rule>"""


def _target(value: str, category: str, attribute: str) -> str:
    return f"<Target><AnyOf><AllOf>{_match(value, category, attribute)}</AllOf></AnyOf></Target>"


def _match(value: str, category: str, attribute: str) -> str:
    return f"""\
<Match MatchId="{_FUNCTION}string-equal">
  {_value(value)}
{indent(_designator(category, attribute), "  ")}
</Match>"""


def _designator(category: str, attribute: str) -> str:
    return f"""\
<AttributeDesignator AttributeId="{attribute}" MustBePresent="false"
    Category="{category}" DataType="{names.STRING}"/>"""


def _obligation(grant: Grant) -> str:
    parts = [(FIELDS, ALL if grant.fields == FIELD.keys() else " ".join(in_order(grant.fields)))]
    if grant.pseudonyms:
        parts.append((PSEUDONYMS, " ".join(in_order(grant.pseudonyms))))
    parts += [(ROWS, describe_test(test)) for rule in grant.rows for test in rule]
    assignments = "\n".join(_assignment(attribute, text) for attribute, text in parts)
    return f"""\
<ObligationExpressions><ObligationExpression ObligationId="{GRANT}" FulfillOn="Permit">
{indent(assignments, "  ")}
</ObligationExpression></ObligationExpressions>"""


def _assignment(attribute: str, text: str) -> str:
    if attribute == FIELDS and text != ALL:
        text = "".join(f"\n    {line}" for line in wrap(text, 100)) + "\n  "
    return (
        f'<AttributeAssignmentExpression AttributeId="{attribute}">\n  {_value(text)}\n</AttributeAssignmentExpression>'
    )


def _value(text: str) -> str:
    return f'<AttributeValue DataType="{names.STRING}">{escape(text)}</AttributeValue>'
