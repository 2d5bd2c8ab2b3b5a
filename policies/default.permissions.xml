<?xml version="1.0" encoding="UTF-8"?>
<PolicySet xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicySetId="urn:guacs:permissions:Default" Version="1.0"
    PolicyCombiningAlgId="urn:oasis:names:tc:xacml:3.0:policy-combining-algorithm:deny-overrides">
  <Description>
    Whoever the site does not recognise gets nothing. Anything that is permitted here is open to the whole network.
  </Description>
  <Target/>
</PolicySet>
