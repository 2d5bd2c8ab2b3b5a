"""Ask a decision point elsewhere, by the XACML REST profile."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import urllib3

from authz import names
from authz._client_xml import read_results, write_requests
from authz._context_xml import MEDIA_TYPE
from authz._xml import MAX_BYTES, XmlError
from authz.context import Decision, Request, Result

_log = logging.getLogger(__name__)


class _ServiceError(Exception):
    pass


class RemoteDecisionPoint:
    """A client of `guacs policy serve`. A service that is unreachable, refuses or talks nonsense gives Indeterminate.

    `url` is the service's PDP resource; an address with no path gets `/pdp`. Threads may share a client.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca: Path | str | None = None,
        certificate: Path | str | None = None,
        key: Path | str | None = None,
        timeout: float = 5.0,
    ) -> None:
        address = urllib3.util.parse_url(url)
        if address.scheme not in ("http", "https") or not address.host or address.auth:
            raise ValueError("the decision point's address must look like https://HOST:PORT/pdp, with no password")
        self._url = address._replace(path="/pdp").url if address.path in (None, "/") else address.url
        self._headers = {"Content-Type": f"{MEDIA_TYPE}; version=3.0", "Accept": MEDIA_TYPE}
        if token is not None:
            token = token.strip()
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the decision point's token must be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        self._pool = urllib3.PoolManager(
            maxsize=8,
            timeout=timeout,
            retries=False,
            ca_certs=ca and str(ca),
            cert_file=certificate and str(certificate),
            key_file=key and str(key),
        )
        self._failing = False

    def decide(self, request: Request) -> Result:
        return self.decide_all([request])[0]

    def decide_all(self, requests: Iterable[Request]) -> Sequence[Result]:
        """Ask everything in one round trip, by the Multiple Decision profile."""
        asked = list(requests)
        if not asked:
            return []
        try:
            results = read_results(self._post(write_requests(asked)), asked)
        except (urllib3.exceptions.HTTPError, OSError, XmlError, _ServiceError) as error:
            message = f"no decision from {self._url}: {error}"
            if not self._failing:
                _log.error("%s", message)
            self._failing = True
            return [Result(Decision.INDETERMINATE, names.PROCESSING_ERROR, message)] * len(asked)
        self._failing = False
        return results

    def close(self) -> None:
        self._pool.clear()

    def _post(self, body: bytes) -> bytes:
        try:
            return self._post_once(body)
        except urllib3.exceptions.ProtocolError:
            return self._post_once(body)  # the service may have closed an idle connection just as we used it

    def _post_once(self, body: bytes) -> bytes:
        response = self._pool.urlopen(
            "POST", self._url, body=body, headers=self._headers, redirect=False, preload_content=False
        )
        try:
            if response.status != 200:
                hint = "; check the token" if response.status in (401, 403) else ""
                raise _ServiceError(f"it answered HTTP {response.status}{hint}")
            return response.read(MAX_BYTES + 1)
        finally:
            response.close()  # drops the connection only if some of the body is unread
            response.release_conn()
