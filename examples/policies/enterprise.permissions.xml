<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:permissions:Enterprise" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>
    A company reads the history and also subscribes to the five job topics, with 9 fields. Copy this file over the
    one of the same name in a site's policies.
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
    <Rule RuleId="subscribe" Effect="Permit">
      <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">subscribe</AttributeValue>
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
