"""SOAP requests from an Administrator, with no HTTP. It has no notification address, and no dispatcher runs."""

import logging
from contextlib import closing, contextmanager

from lxml import etree

from guacs.access.callers.caller import Credentials
from guacs.operations.call import Call
from guacs.operations.context import Context
from guacs.protocol.wire.records import event_xml
from guacs.protocol.wire.soap import SOAP_1_1
from guacs.service.soap import exchange
from guacs.service.soap.application import SoapServer
from guacs.site import Site
from tests.fuzz.mutation import Trees
from tests.fuzz.soap_seeds import ADDRESS, PULL_POINT, SUBSCRIPTION, about, seeds, subscription, update
from tests.fuzz.target import Target
from tests.support import site as test_site
from tests.support.records import ended
from tests.support.soap import envelope

_CREATE = envelope("<wsnt:CreatePullPoint/>")


@contextmanager
def soap(folder):
    token = test_site.Site(folder / "site", timezone="America/Sao_Paulo").token()
    with Site(folder / "site") as site, closing((context := Context(site)).gate):
        caller, requests = _Caller(context, token), seeds()
        exchange.logger.addHandler(caller)
        try:
            yield Target(caller.run, requests, Trees(requests))
        finally:
            exchange.logger.removeHandler(caller)


class _Caller(logging.Handler):
    """It reads the service's log, which has the exception behind the fault "the service failed"."""

    def __init__(self, context, token):
        super().__init__(logging.ERROR)
        self._context, self._server = context, SoapServer()
        self._credentials = Credentials("127.0.0.1", {"authorization": f"Bearer {token}"})
        self._failure, self._jobs = None, 0

    def emit(self, record):
        self._failure = record.exc_info and record.exc_info[1]

    def run(self, data):
        if PULL_POINT.encode() not in data and SUBSCRIPTION.encode() not in data:
            return self._send(data).find("{*}Body/{*}Fault") is None
        pull_point = self._key(_CREATE)
        try:
            key = self._key(envelope(subscription().replace(PULL_POINT, pull_point)))
            self._jobs += 1
            self._send(envelope(update(event_xml(ended(self._jobs % 5, exit_code=self._jobs)))))
            data = data.replace(PULL_POINT.encode(), pull_point.encode()).replace(SUBSCRIPTION.encode(), key.encode())
            reply = self._send(data)
            self._send(about(pull_point, "<wsnt:GetMessages/>"))
            return reply.find("{*}Body/{*}Fault") is None
        finally:
            self._send(about(pull_point, "<wsnt:DestroyPullPoint/>"))

    def _key(self, request):
        return self._send(request).findtext("{*}Body//{*}Address").rpartition("/")[2]

    def _send(self, request):
        self._failure = None
        sent = exchange.Exchange(Call(self._context, self._credentials), ADDRESS, None, SOAP_1_1)
        reply = b"".join(self._server.answer(self._server.accept(sent, request, None)))
        if sent.status == 200:
            sent.call.finish()
        if self._failure:
            raise self._failure
        assert b">the service failed" not in reply
        root = etree.fromstring(reply)
        # Left to pile up, they would reach the caller's limit.
        if (made := root.findtext("{*}Body/*/{*}PullPoint/{*}Address")) and request is not _CREATE:
            self._send(about(made.rpartition("/")[2], "<wsnt:DestroyPullPoint/>"))
        return root
