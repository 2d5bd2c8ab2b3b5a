<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:permissions:Publisher" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>
    A publisher or node agent writes, and reads nothing.
  </Description>
  <Target/>
  <Policy PolicyId="urn:guacs:rules:Publisher" Version="1.0"
      RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides">
    <Target/>
    <Rule RuleId="write" Effect="Permit">
      <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">write</AttributeValue>
        <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:action:action-id" MustBePresent="false"
            Category="urn:oasis:names:tc:xacml:3.0:attribute-category:action" DataType="http://www.w3.org/2001/XMLSchema#string"/>
      </Match></AllOf></AnyOf></Target>
      <Condition><Apply FunctionId="urn:oasis:names:tc:xacml:1.0:function:string-at-least-one-member-of">
        <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:resource:resource-id" MustBePresent="false"
            Category="urn:oasis:names:tc:xacml:3.0:attribute-category:resource" DataType="http://www.w3.org/2001/XMLSchema#string"/>
        <Apply FunctionId="urn:oasis:names:tc:xacml:1.0:function:string-bag">
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobStarted</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobCurrentStatus</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobCompleted</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobAborted</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobFailed</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">NodeCapacity</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">NodeSamples</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">Execution</AttributeValue>
        </Apply>
      </Apply></Condition>
    </Rule>
    <ObligationExpressions><ObligationExpression ObligationId="urn:guacs:grant" FulfillOn="Permit">
      <AttributeAssignmentExpression AttributeId="urn:guacs:fields">
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">*</AttributeValue>
      </AttributeAssignmentExpression>
    </ObligationExpression></ObligationExpressions>
  </Policy>
</PolicySet>
