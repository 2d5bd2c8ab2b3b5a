"""CSV as a file to save."""

from collections.abc import Iterator
from itertools import islice

from starlette.responses import StreamingResponse

from guacs.protocol.errors import ServiceUnavailable
from mgmt_app.web.page_request import PageRequest

_LINES_PER_CHUNK = 500


def csv_file(request: PageRequest, name: str, lines: Iterator[str]) -> StreamingResponse:
    """A file has no place to say that a site is missing, so then there is no file. One cut short fails to download."""
    if request.lost_sites:
        raise ServiceUnavailable("The file would lack a site; choose one that answers with site=.")

    def chunks() -> Iterator[str]:
        while chunk := "".join(islice(lines, _LINES_PER_CHUNK)):
            yield chunk

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chunks(), headers=headers, media_type="text/csv")
