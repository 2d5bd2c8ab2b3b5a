"""Reads one file from its position, for each kind of input. Each function pauses where its position may be saved."""

import io
import json
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from lxml import etree

from guacs.tabular.csv_table import NOT_UTF_8
from publishers.formats.base import UnreadableFile
from publishers.formats.json_lists import BadJson, members
from publishers.tail.parsing import MAX_ENTRY, TOO_LONG, LineParser, Parser
from publishers.tail.positions import Position

_CHUNK_BYTES = 1 << 17
_ITEMS_PER_PAUSE = 500
_ENDS_IN_RETURN = re.compile(rb"[^\r\n]*\r+[^\r\n]")


class CutShort(UnreadableFile):
    """Perhaps it is still being written."""


class Replaced(Exception):
    """The file was emptied or rewritten while it was being read."""


def decoded(data: bytes, at_start: bool = True) -> str:
    return data.decode("utf-8-sig" if at_start else "utf-8", "replace")


def read_lines(
    stream: IO[bytes], position: Position, parser: LineParser, *, rewinds: bool, ended: bool
) -> Iterator[None]:
    """Unless the file has `ended`, a last line with no line ending, or an entry with no end, is left for later."""
    stream.seek(position.offset)
    rest = b""
    while True:
        data = position.read_on(stream, len(rest) + _CHUNK_BYTES) if rewinds else rest + stream.read(_CHUNK_BYTES)
        if data is None:
            raise Replaced
        if len(data) <= len(rest):
            break
        if not position.offset and parser.saved_by_people:
            position.ends_in_returns = bool(_ENDS_IN_RETURN.match(data))
        whole = data[: data.rfind(b"\r" if position.ends_in_returns else b"\n") + 1]
        if whole:
            yield from _in_pieces(whole, position, parser)
        elif not data.strip(b"\0"):
            position.advance(whole := data)
        elif len(data) > MAX_ENTRY:
            _pass_over(whole := data, position, parser)
        rest = data[len(whole) :]
        yield
    if ended:
        # The position stays before a line with no ending, so that it is read whole should the rest come after all.
        parser.finish(position.line + 1 + (_parse(rest, position, parser) if rest else 0))


def _in_pieces(data: bytes, position: Position, parser: LineParser) -> Iterator[None]:
    """Whole lines, with a pause wherever they have made the batch heavy."""
    while True:
        count = _parse(data, position, parser, may_pause=True)
        rest = data.split(b"\r" if position.ends_in_returns else b"\n", count)[-1] if parser.batch.is_heavy else b""
        position.line += count
        position.advance(data[: len(data) - len(rest)])
        if not (data := rest):
            return
        yield


def _parse(data: bytes, position: Position, parser: LineParser, *, may_pause: bool = False) -> int:
    text = decoded(data, at_start=not position.offset)
    ending = "\r" if position.ends_in_returns else "\n"
    if parser.only_utf_8 and "\ufffd" in text and not position.overlong:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line = position.line + 1 + data.count(ending.encode(), 0, error.start)
            raise UnreadableFile(f"line {line} {NOT_UTF_8}") from None
    lines = text.removesuffix(ending).split(ending)
    if "\0" in text:  # the hole that a crash leaves, or a writer that kept its offset through a truncation
        lines = [line.lstrip("\0") for line in lines]
    if position.overlong:
        lines[0], position.overlong = "", False
    return parser.lines(lines, position.line + 1, may_pause=may_pause)


def _pass_over(data: bytes, position: Position, parser: LineParser) -> None:
    if not position.overlong:
        parser.finish(position.line + 1)
        parser.reject(decoded(data[:1000]), position.line + 1, f"the line {TOO_LONG}")
    position.overlong = True
    position.advance(data)


def read_document(stream: IO[bytes], parser: Parser) -> Iterator[None]:
    stream.seek(0)
    data = stream.read(MAX_ENTRY + 1)
    if len(data) > MAX_ENTRY:
        raise UnreadableFile(f"the file {TOO_LONG}")
    if not parser.item(decoded(data), 0):
        raise CutShort("the file is cut short")
    yield


def read_elements(stream: IO[bytes], names: tuple[str, ...], parser: Parser) -> Iterator[None]:
    stream.seek(0)
    tags = [f"{{*}}{name}" for name in names]
    elements = etree.iterparse(
        stream, tag=tags, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        for count, (_, element) in enumerate(elements):
            if not count and element.getroottree().docinfo.doctype:
                raise UnreadableFile("the XML has a DOCTYPE, which is not allowed; remove it")
            parser.item(element, element.sourceline or 0)
            element.clear()
            for done in (element, *element.iterancestors()):
                while (parent := done.getparent()) is not None and done.getprevious() is not None:
                    del parent[0]
            if parser.batch.is_heavy or not count % _ITEMS_PER_PAUSE:
                yield
    except etree.XMLSyntaxError as error:
        raise CutShort(f"the XML is not well-formed: {error.msg}") from None


def as_text(stream: IO[bytes]) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def read_members(text: IO[str], key: str, parser: Parser) -> Iterator[None]:
    try:
        for count, (member, line) in enumerate(members(text, key)):
            parser.item(member, line)
            if parser.batch.is_heavy or not count % _ITEMS_PER_PAUSE:
                yield
    except BadJson as error:
        raise CutShort(str(error)) from None


def read_rows(path: str, table: str, position: Position, parser: Parser) -> Iterator[None]:
    quoted_table = '"' + table.replace('"', '""') + '"'
    query = f"SELECT rowid AS _rowid, * FROM {quoted_table} WHERE rowid >= ? ORDER BY rowid LIMIT {_ITEMS_PER_PAUSE}"
    try:
        with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = decoded
            while True:
                # Short queries, so that the table's writer is never kept waiting on the service.
                rows = [dict(row) for row in database.execute(query, [position.offset])]
                if position.offset and not (rows and _checksum(rows.pop(0)) == position.checksum):
                    position.offset = 0  # rows were deleted, so their rowids may be in use again
                    continue
                if not rows:
                    return
                position.offset, position.checksum = rows[-1]["_rowid"], _checksum(rows[-1])
                for row in rows:
                    parser.item(row, row.pop("_rowid"))
                yield
    except sqlite3.Error as error:
        raise CutShort(f"cannot read the table {table}: {error}") from None


def _checksum(row: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(row, default=str).encode())
