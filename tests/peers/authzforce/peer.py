"""AuthzForce CE, deciding on a folder of policies."""

import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

from lxml import etree

from authz import names

_HERE = Path(__file__).parent
_XACML = "urn:oasis:names:tc:xacml:3.0:core:schema:wd-17"
_CLASSPATH_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"


class AuthzForce:
    def __init__(self, scratch):
        self._scratch = scratch
        listing = scratch / "classpath"
        _run("mvn", "-q", "-B", "-f", _HERE / "pom.xml", _CLASSPATH_GOAL, f"-Dmdep.outputFile={listing}")
        self._classpath = listing.read_text()

    def decide(self, policies, requests, timed_seconds=0):
        """The Response element for each request, and the CPU seconds that a decision takes."""
        asked = self._scratch / "requests"
        asked.write_text("".join(f"{_request_xml(each)}\n" for each in requests), encoding="utf-8")
        java = ["java", "-Dfile.encoding=UTF-8", "-cp", self._classpath, _HERE / "Decide.java"]
        *responses, seconds = _run(*java, self._configured(policies), asked, timed_seconds).splitlines()
        return [etree.fromstring(each) for each in responses], float(seconds)

    def _configured(self, policies):
        """AuthzForce wants one root, which here combines the role policy sets as the gate does."""
        files = sorted(policies.glob("*.xml"))
        ids = (etree.parse(file).getroot().get("PolicySetId") for file in files)
        roles = "".join(f"<PolicySetIdReference>{each}</PolicySetIdReference>" for each in ids if ":role:" in each)
        root = self._scratch / "root.xml"
        root.write_text(
            f'<PolicySet xmlns="{_XACML}" PolicySetId="root" Version="1" PolicyCombiningAlgId="{names.DENY_OVERRIDES}">'
            f"<Target/>{roles}</PolicySet>"
        )
        locations = "".join(f"<policyLocation>{file.as_uri()}</policyLocation>" for file in (*files, root))
        configuration = self._scratch / "pdp.xml"
        configuration.write_text(
            '<pdp xmlns="http://authzforce.github.io/core/xmlns/pdp/8" version="8.1"'
            ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">'
            f'<policyProvider id="files" xsi:type="StaticPolicyProvider">{locations}</policyProvider>'
            '<rootPolicyRef policySet="true">root</rootPolicyRef></pdp>'
        )
        return configuration


def _request_xml(request):
    categories = {}
    for attribute in request.attributes:
        values = "".join(
            f'<AttributeValue DataType="{each.data_type}">{escape(each.text)}</AttributeValue>'
            for each in attribute.values
        )
        written = f'<Attribute AttributeId="{attribute.id}" IncludeInResult="false">{values}</Attribute>'
        categories[attribute.category] = categories.get(attribute.category, "") + written
    content = "".join(f'<Attributes Category="{name}">{written}</Attributes>' for name, written in categories.items())
    return f'<Request xmlns="{_XACML}" ReturnPolicyIdList="false" CombinedDecision="false">{content}</Request>'


def _run(*command):
    done = subprocess.run([str(each) for each in command], capture_output=True)
    assert done.returncode == 0, (done.stdout[-2000:] + done.stderr[-4000:]).decode()
    return done.stdout
