"""The standard's identifiers that callers need to build requests and read results."""

_XACML = "urn:oasis:names:tc:xacml:"
_XSD = "http://www.w3.org/2001/XMLSchema#"

# Categories
SUBJECT = _XACML + "1.0:subject-category:access-subject"
RESOURCE = _XACML + "3.0:attribute-category:resource"
ACTION = _XACML + "3.0:attribute-category:action"
ENVIRONMENT = _XACML + "3.0:attribute-category:environment"

# Attributes
SUBJECT_ID = _XACML + "1.0:subject:subject-id"
ROLE = _XACML + "2.0:subject:role"
RESOURCE_ID = _XACML + "1.0:resource:resource-id"
ACTION_ID = _XACML + "1.0:action:action-id"
CURRENT_TIME = _XACML + "1.0:environment:current-time"
CURRENT_DATE = _XACML + "1.0:environment:current-date"
CURRENT_DATE_TIME = _XACML + "1.0:environment:current-dateTime"

# Data types
STRING = _XSD + "string"
BOOLEAN = _XSD + "boolean"
INTEGER = _XSD + "integer"
DOUBLE = _XSD + "double"
TIME = _XSD + "time"
DATE = _XSD + "date"
DATE_TIME = _XSD + "dateTime"
DAY_TIME_DURATION = _XSD + "dayTimeDuration"
YEAR_MONTH_DURATION = _XSD + "yearMonthDuration"
ANY_URI = _XSD + "anyURI"
HEX_BINARY = _XSD + "hexBinary"
BASE64_BINARY = _XSD + "base64Binary"
X500_NAME = _XACML + "1.0:data-type:x500Name"
RFC822_NAME = _XACML + "1.0:data-type:rfc822Name"
IP_ADDRESS = _XACML + "2.0:data-type:ipAddress"
DNS_NAME = _XACML + "2.0:data-type:dnsName"

# Status codes
OK = _XACML + "1.0:status:ok"
MISSING_ATTRIBUTE = _XACML + "1.0:status:missing-attribute"
SYNTAX_ERROR = _XACML + "1.0:status:syntax-error"
PROCESSING_ERROR = _XACML + "1.0:status:processing-error"

# Ways to combine several root policies. Under DENY_OVERRIDES a Permit carries the obligations of every permitting root.
DENY_OVERRIDES = _XACML + "3.0:policy-combining-algorithm:deny-overrides"
PERMIT_OVERRIDES = _XACML + "3.0:policy-combining-algorithm:permit-overrides"
FIRST_APPLICABLE = _XACML + "1.0:policy-combining-algorithm:first-applicable"
ONLY_ONE_APPLICABLE = _XACML + "1.0:policy-combining-algorithm:only-one-applicable"
