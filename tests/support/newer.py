"""A stand-in for a later release: a proxy to a real service, which adds to each message what nobody knows yet."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
from lxml import etree

from guacs.protocol.wire.namespaces import GUACS, G

# The types that the schemas leave open. A generated client survives additions only there, and only at the end.
_OPEN = {
    *("JobHistory", "JobStarted", "JobCurrentStatus", "JobCompleted", "JobAborted", "JobFailed", "NodeCapacity"),
    *("RunningJob", "Old", "New", "Job", "Change", "Usage", "SummarizeUsageResponse", "Disclosure", "Permission"),
    *("Execution", "AllocationParameters", "Reading", "Series", "Node", "Allocation", "HostActivity"),
}
_CLOSED_TO_US = {"Envelope", "Body", "Update", "SetResourceProperties", "AddExecutions"}


def _novelty():
    return etree.fromstring(f'<g:Novelty xmlns:g="{GUACS}" unit="x"><g:Part>1</g:Part></g:Novelty>')


def as_the_schemas_allow(root):
    for element in list(root.iter(*(G + name for name in _OPEN))):
        if len(element):
            element.append(_novelty())
            element.set("novelty", "1")


def everywhere(root):
    for element in list(root.iter("{*}*")):
        element.set("novelty", "1")
        if len(element) and etree.QName(element).localname not in _CLOSED_TO_US:
            element.insert(0, _novelty())
            element.append(_novelty())


class Newer(ThreadingHTTPServer):
    """`replies` and `requests` each change the root of a message in place."""

    def __init__(self, site, replies=None, requests=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin, self.replies, self.requests = site.url.removesuffix("/guacs"), replies, requests
        self.url = f"http://127.0.0.1:{self.server_port}/guacs"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _changed(document, change):
    if not (document and change):
        return document
    change(root := etree.fromstring(document))
    return etree.tostring(root)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = _changed(self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.requests)
        # With our Host, the addresses that the service gives out lead back here.
        headers = {
            name: self.headers[name] for name in ("Host", "Content-Type", "Authorization") if name in self.headers
        }
        reply = urllib3.request(self.command, self.server.origin + self.path, body=body, headers=headers, retries=False)
        data = _changed(reply.data, self.server.replies)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.headers["Content-Type"])
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
