"""Speak raw SOAP to a service, and listen as a consumer does. Everything that comes back is checked against schemas."""

import threading
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
from lxml import etree

from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.notifications import read_notifications
from guacs.protocol.wire.soap import FINAL, SOAP_1_1
from tests.support.needs import CHECKOUT, SHARED
from tests.support.site import wait_for

STANDARDS = SHARED / "standards" / "ws"
PREFIXES = {**FINAL.namespaces, "g": ns.GUACS, "muws1": ns.MUWS1, "muws2": ns.MUWS2, "wstop": ns.TOPICS}
XS = "http://www.w3.org/2001/XMLSchema"
_DRAFT_WSDLS = (
    "properties/WS-ResourceProperties.wsdl",
    "lifetime/WS-ResourceLifetime.wsdl",
    "notification/WS-BaseN.wsdl",
)


def official_files():
    """The local copy of each official address."""
    catalog = etree.parse(STANDARDS / "catalog.xml")
    return {each.get("name"): STANDARDS / each.get("uri") for each in catalog.iterfind("{*}uri")}


class _Official(etree.Resolver):
    def resolve(self, url, _, context):
        if url.endswith(".wsdl"):  # the drafts declare their messages inside their WSDLs
            return self.resolve_string(
                etree.tostring(etree.parse(url).find(f".//{{{XS}}}schema")), context, base_url=url
            )
        local = official_files().get(url)
        return self.resolve_filename(str(local), context) if local else None


def _schema(*imports):
    parser = etree.XMLParser(no_network=True)
    if STANDARDS.exists():
        parser.resolvers.add(_Official())
    parts = "".join(f'<import namespace="{namespace}" schemaLocation="{path}"/>' for namespace, path in imports)
    return etree.XMLSchema(
        etree.fromstring(f'<schema xmlns="{XS}" targetNamespace="urn:tests">{parts}</schema>', parser)
    )


@cache
def official_schema():
    """The official schemas of both generations, with ours beside them. None on a machine without them."""
    if not STANDARDS.exists():
        return None
    drafts = (STANDARDS / "draft-2004-06" / "wsrf" / name for name in _DRAFT_WSDLS)
    return _schema(
        ("urn:guacs:driver", STANDARDS / "all.xsd"),
        *zip((ns.DRAFT_PROPERTIES, ns.DRAFT_LIFETIME, ns.DRAFT_NOTIFICATION), drafts, strict=True),
        (ns.GUACS, CHECKOUT / "schemas" / "guacs.xsd"),
    )


@cache
def our_schema():
    names = {ns.GUACS: "guacs", ns.RESOURCE: "resource", ns.PROPERTIES: "resource-properties"}
    names |= {ns.LIFETIME: "resource-lifetime", ns.NOTIFICATION: "base-notification"}
    return _schema(*((namespace, CHECKOUT / "schemas" / f"{name}.xsd") for namespace, name in names.items()))


def validated(document):
    """The envelope. Body and fault detail are lax wildcards, so their content is validated as a root too."""
    root = etree.fromstring(document)
    content = root.xpath(
        "*[local-name()='Body']/*[local-name()!='Fault'] | */*/detail/* | */*/*[local-name()='Detail']/*"
    )
    assert content
    if official := official_schema():
        for element in (root, *content):
            official.assertValid(element)
    for element in content:
        if etree.QName(element).namespace in (ns.GUACS, ns.RESOURCE, *FINAL.namespaces.values()):
            our_schema().assertValid(element)
    return root


@dataclass
class Answer:
    status: int
    content_type: str
    root: etree._Element

    @property
    def body(self):
        return self.root.find("{*}Body")[0]

    @property
    def detail(self):
        return next(iter(self.body.xpath("detail/* | *[local-name()='Detail']/*")), None)

    @property
    def fault(self):
        """The typed fault's local name, or None."""
        return None if self.detail is None else etree.QName(self.detail).localname

    @property
    def message(self):
        return self.detail.findtext("{*}Description")

    def xpath(self, path):
        assert self.fault is None, self.message
        return self.root.xpath(path, namespaces=PREFIXES)


def send(url, document, token=None, content_type=SOAP_1_1.content_type()):  # noqa: B008
    headers = {"Content-Type": content_type, **({"Authorization": f"Bearer {token}"} if token else {})}
    reply = urllib3.request("POST", url, body=document, headers=headers, retries=False, timeout=60)
    return Answer(reply.status, reply.headers["Content-Type"], validated(reply.data))


def envelope(body, header="", soap=SOAP_1_1, generation=FINAL):
    start, end = generation.envelope(soap, header)
    return f"{start}{body}{end}".encode()


def call(url, token, body, header="", soap=SOAP_1_1, generation=FINAL):
    return send(url, envelope(body, header, soap, generation), token, soap.content_type())


def topic_filter(expression, dialect="Simple"):
    return f'<wsnt:TopicExpression Dialect="{ns.TOPIC_DIALECTS}{dialect}">{expression}</wsnt:TopicExpression>'


def subscribe_request(consumer, filters="", rest=""):
    return (
        f"<wsnt:Subscribe><wsnt:ConsumerReference><wsa:Address>{consumer}</wsa:Address></wsnt:ConsumerReference>"
        f"<wsnt:Filter>{filters}</wsnt:Filter>{rest}</wsnt:Subscribe>"
    )


def subscribe(site, token, consumer, filters="", rest="", **options):
    """The new subscription's address."""
    answer = call(site.url, token, subscribe_request(consumer, filters, rest), **options)
    return answer.xpath("string(//wsnt:SubscriptionReference/wsa:Address)")


class Consumer(ThreadingHTTPServer):
    """It keeps the posts that it accepted. Set `status` to refuse them, or clear `awake` to hang."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/consumer"
        self.status, self.location, self.attempts, self.posts = 202, None, 0, []
        self.awake = threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    @property
    def notifications(self):
        return [each for _, body in list(self.posts) for each in read_notifications(validated(body))]

    def wait_for_post_about(self, job_id):
        marker = f"<g:JobId>{job_id}</g:JobId>".encode()
        wait_for(lambda: any(marker in body for _, body in list(self.posts)), what=f"a message about job {job_id}")

    def wait_for_job(self, job_id):
        """All that has come by the time that this job's message has. Order makes that everything before it too."""
        self.wait_for_post_about(job_id)
        return self.notifications

    def handle_error(self, *_):
        """A killed service leaves connections broken."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body, consumer = self.rfile.read(length), self.server
        status = consumer.status if len(body) == length else 400
        consumer.attempts += 1
        consumer.awake.wait()
        if status < 300:
            consumer.posts.append((self.headers, body))
        self.send_response(status)
        if consumer.location:
            self.send_header("Location", consumer.location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
