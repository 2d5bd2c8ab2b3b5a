<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:permissions:Administrator" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>
    The senior role does everything, by inheriting from the role that reads all and the role that writes all.
  </Description>
  <Target/>
  <PolicySetIdReference>urn:guacs:permissions:Operator</PolicySetIdReference>
  <PolicySetIdReference>urn:guacs:permissions:Publisher</PolicySetIdReference>
</PolicySet>
