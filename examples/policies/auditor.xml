<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:role:Auditor" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>A whole role in one file. Copy it, replace the role's name throughout, and list its fields.</Description>
  <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
    <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">Auditor</AttributeValue>
    <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:2.0:subject:role" MustBePresent="false"
        Category="urn:oasis:names:tc:xacml:1.0:subject-category:access-subject" DataType="http://www.w3.org/2001/XMLSchema#string"/>
  </Match></AllOf></AnyOf></Target>
  <Policy PolicyId="urn:guacs:rules:Auditor" Version="1.0"
      RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides">
    <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
      <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">JobHistory</AttributeValue>
      <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:resource:resource-id" MustBePresent="false"
          Category="urn:oasis:names:tc:xacml:3.0:attribute-category:resource" DataType="http://www.w3.org/2001/XMLSchema#string"/>
    </Match></AllOf></AnyOf></Target>
    <Rule RuleId="read" Effect="Permit">
      <Target><AnyOf><AllOf><Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
        <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">read</AttributeValue>
        <AttributeDesignator AttributeId="urn:oasis:names:tc:xacml:1.0:action:action-id" MustBePresent="false"
            Category="urn:oasis:names:tc:xacml:3.0:attribute-category:action" DataType="http://www.w3.org/2001/XMLSchema#string"/>
      </Match></AllOf></AnyOf></Target>
    </Rule>
    <ObligationExpressions><ObligationExpression ObligationId="urn:guacs:grant" FulfillOn="Permit">
      <AttributeAssignmentExpression AttributeId="urn:guacs:fields"><AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">
        JobId EndTime ProjectName WallTime Processors Charge Status
      </AttributeValue></AttributeAssignmentExpression>
    </ObligationExpression></ObligationExpressions>
  </Policy>
</PolicySet>
