"""Short ways to write XACML 3.0 in tests."""

from xml.sax.saxutils import escape

from authz import names
from authz._datatypes import DATA_TYPES
from authz._functions import FUNCTIONS
from authz._higher_order import HIGHER_ORDER
from authz.context import Request
from authz.engine import load

XMLNS = 'xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17"'
TYPE_IDS = {each.name: each.id for each in DATA_TYPES.values()}
FUNCTION_IDS = {each.rpartition(":")[2]: each for each in [*FUNCTIONS, *HIGHER_ORDER]}


def value(text, kind="string"):
    return f'<AttributeValue DataType="{TYPE_IDS.get(kind, kind)}">{escape(str(text))}</AttributeValue>'


def attribute(name, kind="string", required=False, category=names.SUBJECT):
    return (
        f'<AttributeDesignator Category="{category}" AttributeId="{name}" DataType="{TYPE_IDS[kind]}" '
        f'MustBePresent="{str(required).lower()}"/>'
    )


def apply(name, *arguments):
    return f'<Apply FunctionId="{FUNCTION_IDS.get(name, name)}">{"".join(arguments)}</Apply>'


def function(name):
    return f'<Function FunctionId="{FUNCTION_IDS[name]}"/>'


def match(name, text, kind="string", required=False, by="equal"):
    return (
        f'<Match MatchId="{FUNCTION_IDS[f"{kind}-{by}"]}">{value(text, kind)}{attribute(name, kind, required)}</Match>'
    )


def any_of(*all_ofs):
    return "<AnyOf>" + "".join(f"<AllOf>{each}</AllOf>" for each in all_ofs) + "</AnyOf>"


def role(name):
    return any_of(match(names.ROLE, name))


def obligation(name, expression=None, effect="Permit"):
    return (
        f'<ObligationExpressions><ObligationExpression ObligationId="{name}" FulfillOn="{effect}">'
        f'<AttributeAssignmentExpression AttributeId="x">{expression or value(name)}</AttributeAssignmentExpression>'
        "</ObligationExpression></ObligationExpressions>"
    )


def rule(effect="Permit", *, name="rule", target="", condition="", then=""):
    condition = condition and f"<Condition>{condition}</Condition>"
    return f'<Rule RuleId="{name}" Effect="{effect}"><Target>{target}</Target>{condition}{then}</Rule>'


def policy(*body, name="policy", target="", combine="3.0:deny-overrides", version="1"):
    return _combiner("Policy", "Rule", body, name, target, combine, version)


def policy_set(*body, name="set", target="", combine="3.0:deny-overrides", version="1"):
    return _combiner("PolicySet", "Policy", body, name, target, combine, version)


def _combiner(tag, member, body, name, target, combine, version):
    algorithm = "urn:oasis:names:tc:xacml:" + combine.replace(":", f":{member.lower()}-combining-algorithm:")
    opening = f'<{tag} {XMLNS} {tag}Id="{name}" Version="{version}" {member}CombiningAlgId="{algorithm}">'
    return "\n".join([f"{opening}<Target>{target}</Target>", *body, f"</{tag}>"])


def refer(name, kind="Policy", versions=""):
    return f"<{kind}IdReference {versions}>{name}</{kind}IdReference>"


def role_policy(name):
    return policy(rule(name=f"{name}-may", then=obligation(name)), name=name, target=role(name))


def holding(*roles):
    return Request.of(subject={names.ROLE: roles})


def request_text(*groups, options='ReturnPolicyIdList="false" CombinedDecision="false"'):
    return f"<Request {XMLNS} {options}>{''.join(groups)}</Request>"


def subject_text(role_name):
    return (
        f'<Attributes Category="{names.SUBJECT}"><Attribute AttributeId="{names.ROLE}" IncludeInResult="true">'
        f"{value(role_name)}</Attribute></Attributes>"
    )


def save(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.xml").write_text(text, encoding="utf-8")
    return folder


def decide(folder, text, request=None):
    return load(save(folder, policy=text)).decide(request or Request())


def obligation_ids(result):
    return [each.id for each in result.obligations]
