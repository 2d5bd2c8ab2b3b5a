<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:permissions:Enterprise" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>
    A company reads 9 fields of the history, and does nothing else.
  </Description>
  <Target/>
  <Policy PolicyId="urn:guacs:rules:Enterprise" Version="1.0"
      RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides">
    <Target/>
    <Rule RuleId="read" Effect="Permit">
      <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">read</AttributeValue>
        <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:action:action-id" MustBePresent="false"
            Category="urn:oasis:names:tc:xacml:3.0:attribute-category:action" DataType="http://www.w3.org/2001/XMLSchema#string"/>
      </Match></AllOf></AnyOf></Target>
      <Condition><Apply FunctionId="urn:oasis:names:tc:xacml:1.0:function:string-at-least-one-member-of">
        <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:resource:resource-id" MustBePresent="false"
            Category="urn:oasis:names:tc:xacml:3.0:attribute-category:resource" DataType="http://www.w3.org/2001/XMLSchema#string"/>
        <Apply FunctionId="urn:oasis:names:tc:xacml:1.0:function:string-bag">
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobHistory</AttributeValue>
        </Apply>
      </Apply></Condition>
    </Rule>
    <ObligationExpressions><ObligationExpression ObligationId="urn:guacs:grant" FulfillOn="Permit">
      <AttributeAssignmentExpression AttributeId="urn:guacs:fields">
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">
          JobId JobName GridId FromHost StartTime EndTime CpuTime Charge Status
        </AttributeValue>
      </AttributeAssignmentExpression>
    </ObligationExpression></ObligationExpressions>
  </Policy>
</PolicySet>
