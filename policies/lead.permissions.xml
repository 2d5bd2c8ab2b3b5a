<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:permissions:Lead" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>
    Whoever leads projects sees their finished and running jobs, balances and statements. The projects are those that
    list the caller's --user among their leads; a caller that leads none gets nothing.
  </Description>
  <Target/>
  <Policy PolicyId="urn:guacs:rules:Lead" Version="1.0"
      RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides">
    <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-regexp-match">
      <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">.+</AttributeValue>
      <AttributeDesignator AttributeId="urn:guacs:subject:project" MustBePresent="false"
          Category="urn:oasis:names:tc:xacml:1.0:subject-category:access-subject" DataType="http://www.w3.org/2001/XMLSchema#string"/>
    </Match></AllOf></AnyOf></Target>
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
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">Balance</AttributeValue>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">Statement</AttributeValue>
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
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">*</AttributeValue>
      </AttributeAssignmentExpression>
      <AttributeAssignmentExpression AttributeId="urn:guacs:rows">
        <!-- One test for each project. MustBePresent keeps an empty bag from leaving the grant with no row rule. -->
        <Apply FunctionId="urn:oasis:names:tc:xacml:3.0:function:map">
          <Function FunctionId="urn:oasis:names:tc:xacml:2.0:function:string-concatenate"/>
          <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">ProjectName equals </AttributeValue>
          <AttributeDesignator AttributeId="urn:guacs:subject:project" MustBePresent="true"
              Category="urn:oasis:names:tc:xacml:1.0:subject-category:access-subject" DataType="http://www.w3.org/2001/XMLSchema#string"/>
        </Apply>
      </AttributeAssignmentExpression>
    </ObligationExpression></ObligationExpressions>
  </Policy>
</PolicySet>
