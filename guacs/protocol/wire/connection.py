"""SOAP, or the HTTP API, to one service: credentials, time-outs, and faults as exceptions."""

import copy
import json
import logging
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import urllib3
from lxml import etree

from guacs.protocol.errors import (
    AccessDenied,
    GuacsError,
    InvalidEvent,
    InvalidValue,
    LimitFault,
    ServiceFault,
    ServiceUnavailable,
    printable,
)
from guacs.protocol.wire import markup
from guacs.protocol.wire.http_api import PREFIX, read_problem
from guacs.protocol.wire.markup import Element, local_name
from guacs.protocol.wire.namespaces import GUACS, NOTIFICATION, PROPERTIES, SOAP11, G

logger = logging.getLogger(__name__)

_ENVELOPE = f'<s:Envelope xmlns:s="{SOAP11}" xmlns:g="{GUACS}" xmlns:rp="{PROPERTIES}" xmlns:wsnt="{NOTIFICATION}">'
_BODY = f"{{{SOAP11}}}Body"
_SOAP_HEADERS = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": '""'}
_CHUNK_BYTES = 1 << 16
_CONNECT_SECONDS = 10


class Connection:
    """Safe to share between threads. Requests may use the prefixes `g`, `rp` and `wsnt`."""

    def __init__(
        self, url: str, token: str | None, ca: Path | None, cert: Path | None, key: Path | None, timeout: float
    ) -> None:
        try:
            address = urllib3.util.parse_url(url)
        except urllib3.exceptions.LocationParseError:
            address = urllib3.util.Url()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidValue(f"{url} is not a service's address, such as http://127.0.0.1:8080/guacs")
        self.url = url
        self._skipped: set[str] = set()
        self._path = address.request_uri if address.path not in (None, "/") else "/guacs"
        self._api_path = (address.path or "").rstrip("/").removesuffix("/guacs") + PREFIX
        self._headers: dict[str, str] = {}
        if token and (token := token.strip()):
            if not (token.isascii() and token.isprintable()):
                raise InvalidValue("the token has characters that no token has; copy it again")
            self._headers["Authorization"] = f"Bearer {token}"
        self._bearer: Callable[[], str] | None = None
        self._pool = urllib3.connection_from_url(
            url,
            maxsize=8,
            retries=False,
            timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout),
            **({"ssl_context": _tls_context(ca, cert, key)} if address.scheme == "https" else {}),
        )

    def close(self) -> None:
        if not self._bearer:
            self._pool.close()

    def for_bearer(self, bearer: Callable[[], str]) -> Self:
        """Over the same sockets, which stay ours to close. `bearer` gives the token for each request."""
        other = copy.copy(self)
        other._bearer = bearer
        return other

    def issuers(self) -> list[str]:
        """Those whose access tokens the service takes."""
        try:
            reply = self._pool.urlopen("GET", f"{self._path.rstrip('/')}/issuers", redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        if reply.status >= 500:
            raise self._refusal(reply.status, reply.data)
        with suppress(ValueError, KeyError, TypeError):
            return list(map(str, json.loads(reply.data)["issuers"]))
        return []

    def call(self, body: str, header: str = "") -> Element:
        """The element in the reply's body."""
        response = self.body_of(self.exchange(_envelope(body, header)))
        self.warn_of_skipped(response.getroottree().findtext(f"{{{SOAP11}}}Header/{G}Skipped", "").split())
        return response

    def exchange(self, envelope: bytes) -> bytes:
        with self._reply(envelope) as response:
            return response.read()

    def body_of(self, reply: bytes) -> Element:
        try:
            return markup.parse(reply).find(_BODY)[0]  # type: ignore[index]
        except (InvalidValue, TypeError, IndexError):
            raise ServiceFault("Client", f"{self.url} does not answer as a GUACS service; check the URL") from None

    def elements(self, name: str, body: str) -> Iterator[Element]:
        """Those of a reply's children that have this name of ours."""
        return (element for element in self.stream(body) if element.tag == G + name)

    def warn_of_skipped(self, names: Iterable[str]) -> None:
        """Once for each name."""
        if new := sorted(set(names) - self._skipped):
            self._skipped.update(new)
            logger.warning(
                "warning: %s does not know %s, and stored the rest; upgrade it, or check the spelling, and send again",
                self.url,
                printable(", ".join(new)),
            )

    def stream(self, body: str, header: str = "") -> Iterator[Element]:
        """The children of the element in the reply's body, as they arrive, for the thread that takes the first."""
        thread = threading.get_ident()
        parser = etree.XMLPullParser(
            events=("start",), tag=_BODY, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        soap_body: Element | None = None
        with self._reply(_envelope(body, header)) as response:
            try:
                for chunk in response.stream(_CHUNK_BYTES):
                    if threading.get_ident() != thread:
                        # lxml would corrupt its memory and abort the process.
                        raise RuntimeError("a reply must be read to its end by the thread that began it")
                    parser.feed(chunk)
                    if soap_body is None:
                        soap_body = next((event[1] for event in parser.read_events()), None)
                    if soap_body is not None and len(soap_body):
                        # The last child may be unfinished.
                        yield from soap_body[0][:-1]
                        del soap_body[0][:-1]
                parser.close()
            except etree.XMLSyntaxError as error:
                if soap_body is not None:
                    raise ServiceUnavailable(f"the reply from {self.url} was cut short: {error.msg}") from None
        yield from self.body_of(b"") if soap_body is None else soap_body[0]

    def api(self, route: str, parameters: Sequence[tuple[str, str]] = (), body: bytes | None = None) -> Iterator[bytes]:
        """The reply from a route of the HTTP API, as it arrives. A body is JSON, and is posted."""
        path = f"{self._api_path}{route}?{urlencode(parameters, errors='replace')}".rstrip("?")
        with self._request(path, body, {"Content-Type": "application/json"} if body else {}, self._problem) as response:
            yield from response.stream(_CHUNK_BYTES)

    def _reply(self, envelope: bytes) -> AbstractContextManager[urllib3.BaseHTTPResponse]:
        return self._request(self._path, envelope, _SOAP_HEADERS, self._refusal)

    @contextmanager
    def _request(
        self, path: str, body: bytes | None, headers: dict[str, str], refusal: Callable[[int, bytes], GuacsError]
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        method, headers = "GET" if body is None else "POST", headers | self._headers
        if self._bearer:
            headers["Authorization"] = f"Bearer {self._bearer()}"
        try:
            response = self._pool.urlopen(method, path, body, headers, redirect=False, preload_content=False)
            try:
                if response.status != 200:
                    raise refusal(response.status, response.read(1 << 20))
                yield response
            finally:
                response.close()  # drops the socket only if the reply was left unread
                response.release_conn()
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> GuacsError:
        cause = error.__cause__ or error.__context__ or error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return GuacsError(f"cannot trust {self.url}: {cause.verify_message}; give its CA's certificate with --ca")
        return ServiceUnavailable(f"cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}")

    def _problem(self, status: int, reply: bytes) -> GuacsError:
        if error := read_problem(self.url, status, reply):
            return error
        if status in (404, 405):
            advice = "it may be older than 0.2.0, or behind a proxy that passes only SOAP on"
            return ServiceFault("NoApi", f"{self.url} has no {self._api_path}; {advice}")
        return self._refusal(status, reply)

    def _refusal(self, status: int, reply: bytes) -> GuacsError:
        try:
            fault = self.body_of(reply)
        except ServiceFault:
            if status >= 500 or status == 429:
                return ServiceUnavailable(f"{self.url} answers with HTTP status {status}")
            if status == 413:
                return LimitFault("LimitExceededFault", f"the request is too large for {self.url} (HTTP status 413)")
            return ServiceFault("Client", f"{self.url} answers with HTTP status {status}; check the URL")
        message = fault.findtext("faultstring") or f"HTTP status {status}"
        # SOAP 1.1 lets a code be refined after a dot.
        code = (fault.findtext("faultcode") or "").rpartition(":")[2].partition(".")[0]
        kind = next((name for name in map(local_name, fault.iterfind("detail/*")) if name.endswith("Fault")), code)
        if kind == "AccessDeniedFault":
            return AccessDenied(message)
        if (event := fault.find(f"detail/*/{G}BadEvent")) is not None:
            return InvalidEvent(int(event.get("index", 0)), event.text or message)
        if code == "Server":
            return ServiceUnavailable(f"{self.url}: {message}")
        return (LimitFault if kind == "LimitExceededFault" else ServiceFault)(kind, message)


def _envelope(body: str, header: str) -> bytes:
    header = header and f"<s:Header>{header}</s:Header>"
    return f"{_ENVELOPE}{header}<s:Body>{body}</s:Body></s:Envelope>".encode()


def _tls_context(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key)
    except OSError as error:
        files = ", ".join(str(path) for path in (ca, cert, key) if path)
        raise InvalidValue(f"cannot load {files} as PEM certificates and key: {error.strerror}") from None
    return context
