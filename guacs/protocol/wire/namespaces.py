"""Every XML namespace and dialect that GUACS speaks."""

GUACS = "http://ws.apache.org/resource/GUACS"
G = f"{{{GUACS}}}"  # what lxml puts before a local name
LOG = f"{GUACS}/log"  # of a header, which a service that does not know it can then pass over

SOAP11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP12 = "http://www.w3.org/2003/05/soap-envelope"
XSI = "http://www.w3.org/2001/XMLSchema-instance"
WSDL = "http://schemas.xmlsoap.org/wsdl/"
WSSE = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
MEX = "http://schemas.xmlsoap.org/ws/2004/09/mex"
MUWS1 = "http://docs.oasis-open.org/wsdm/muws1-2.xsd"
MUWS2 = "http://docs.oasis-open.org/wsdm/muws2-2.xsd"

# The OASIS final standards
WSA = "http://www.w3.org/2005/08/addressing"
BASE_FAULTS = "http://docs.oasis-open.org/wsrf/bf-2"
RESOURCE = "http://docs.oasis-open.org/wsrf/r-2"
PROPERTIES = "http://docs.oasis-open.org/wsrf/rp-2"
LIFETIME = "http://docs.oasis-open.org/wsrf/rl-2"
NOTIFICATION = "http://docs.oasis-open.org/wsn/b-2"
TOPICS = "http://docs.oasis-open.org/wsn/t-1"

# Their drafts of June 2004
DRAFT_WSA = "http://schemas.xmlsoap.org/ws/2004/03/addressing"
SUBMITTED_WSA = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
DRAFT_BASE_FAULTS = "http://docs.oasis-open.org/wsrf/2004/06/wsrf-WS-BaseFaults-1.2-draft-01.xsd"
DRAFT_PROPERTIES = "http://docs.oasis-open.org/wsrf/2004/06/wsrf-WS-ResourceProperties-1.2-draft-01.xsd"
DRAFT_LIFETIME = "http://docs.oasis-open.org/wsrf/2004/06/wsrf-WS-ResourceLifetime-1.2-draft-01.xsd"
DRAFT_NOTIFICATION = "http://docs.oasis-open.org/wsn/2004/06/wsn-WS-BaseNotification-1.2-draft-01.xsd"

XPATH_DIALECT = "http://www.w3.org/TR/1999/REC-xpath-19991116"
TOPIC_DIALECTS = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/"
DRAFT_TOPIC_DIALECTS = "http://docs.oasis-open.org/wsn/2004/06/TopicExpression/"
