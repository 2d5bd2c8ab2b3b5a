"""The decision point over HTTP, by the XACML REST profile."""

import hashlib
import logging
import re
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from authz import names
from authz._context_xml import MEDIA_TYPE, read_question, write_response
from authz._xml import MAX_BYTES, XmlError
from authz.context import Decision, DecisionPoint, Result

_log = logging.getLogger(__name__)

_PDP_RELATION = "http://docs.oasis-open.org/ns/xacml/relation/pdp"
_HOME = f"""<?xml version="1.0" encoding="UTF-8"?>
<resources xmlns="http://ietf.org/ns/home-documents" xmlns:atom="http://www.w3.org/2005/Atom">
  <resource rel="{_PDP_RELATION}">
    <atom:link href="/pdp"/>
  </resource>
</resources>
"""
_MIN_TOKEN = 16


class Tokens:
    """The accepted bearer tokens. The file is read for each request, so removing a line revokes at once."""

    def __init__(self, file: Path) -> None:
        self._file = file
        if not self._digests():
            raise ValueError(f"{file} holds no token")

    def accepts(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        try:
            return scheme.lower() == "bearer" and _digest(token.strip()) in self._digests()
        except ValueError as error:
            _log.error("Refusing every caller: %s", error)
            return False

    def _digests(self) -> set[str]:
        try:
            lines = self._file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise ValueError(f"{self._file} cannot be read: {error.strerror}") from None
        digests = set()
        for number, line in enumerate(map(str.strip, lines), start=1):
            if re.fullmatch("sha256:[0-9a-fA-F]{64}", line):
                digests.add(line.lower())
            elif re.fullmatch(rf"(?!#|sha256:)[!-~]{{{_MIN_TOKEN},}}", line):
                digests.add(_digest(line))
            elif line and not line.startswith("#"):
                raise ValueError(
                    f"{self._file}:{number}: expected a token of at least {_MIN_TOKEN} ASCII characters "
                    "without spaces, or sha256: and a token's digest in hexadecimal"
                )
        return digests


def _digest(token: str) -> str:
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()


def application(decision_point: DecisionPoint, tokens: Tokens) -> Starlette:
    async def home(request: Request) -> Response:
        if "json" in request.headers.get("accept", ""):
            return JSONResponse({"resources": {_PDP_RELATION: {"href": "/pdp"}}}, media_type="application/json-home")
        return Response(_HOME, media_type="application/xml")

    async def pdp(request: Request) -> Response:
        if not tokens.accepts(request.headers.get("authorization", "")):
            return PlainTextResponse("Send a valid bearer token.\n", 401, {"WWW-Authenticate": "Bearer"})
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in (MEDIA_TYPE, "application/xml", "text/xml"):
            return PlainTextResponse(f"Send an XACML Request as {MEDIA_TYPE}.\n", 415)
        try:
            body = await _limited_body(request)
        except ClientDisconnect:
            return Response(status_code=400)
        if body is None:
            return PlainTextResponse(f"A request may have at most {MAX_BYTES // 2**20} MiB.\n", 413)
        return await run_in_threadpool(answer, body)

    def answer(body: bytes) -> Response:
        try:
            question = read_question(body)
        except XmlError as error:
            refusal = Result(Decision.INDETERMINATE, names.SYNTAX_ERROR, str(error))
            return Response(write_response([refusal], "3.0"), 400, media_type=MEDIA_TYPE)
        invalid = question.refusal and question.refusal.status == names.SYNTAX_ERROR
        media_type = f"{MEDIA_TYPE}; version={question.version}"
        return Response(question.answer(decision_point), 400 if invalid else 200, media_type=media_type)

    return Starlette(routes=[Route("/", home), Route("/pdp", pdp, methods=["POST"])])


async def _limited_body(request: Request) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return bytes(body)
