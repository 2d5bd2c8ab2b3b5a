"""Long replies. CSV has no end of its own, so HTTP must show where one was cut short."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from guacs.protocol.errors import GuacsError, ServiceUnavailable

_CHUNK_BYTES = 1 << 17


class Download(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The server then drops the connection, with no last chunk.
        with suppress(GuacsError):
            await super().__call__(scope, receive, send)


def chunks_of(body: Iterator[str] | IO[bytes], *, can_chunk: bool) -> tuple[Iterator[bytes], int | None]:
    """With their length, if it is known. The first is made here, while an error can still become a status.

    HTTP/1.0, which proxies often speak, has no chunks. There only a length tells a whole reply from a cut one.
    """
    if not hasattr(body, "fileno"):
        chunks = _gathered(body)
        if can_chunk:
            return chain([next(chunks, b"")], chunks), None
        return _of_file(_set_aside(chunks))
    return _of_file(body)  # type: ignore[arg-type]


def _gathered(lines: Iterator[str]) -> Iterator[bytes]:
    gathered = bytearray()
    for line in lines:
        gathered += line.encode()
        if len(gathered) >= _CHUNK_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)


def _set_aside(chunks: Iterator[bytes]) -> IO[bytes]:
    try:
        file = TemporaryFile()  # noqa: SIM115
        file.writelines(chunks)
        file.seek(0)
    except OSError as error:
        advice = "make room in the service's TMPDIR, or ask for less"
        raise ServiceUnavailable(f"a long reply cannot be set aside: {error.strerror}; {advice}") from None
    return file


def _of_file(file: IO[bytes]) -> tuple[Iterator[bytes], int]:
    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(8 * _CHUNK_BYTES):
                yield chunk

    return chunks(), os.fstat(file.fileno()).st_size
