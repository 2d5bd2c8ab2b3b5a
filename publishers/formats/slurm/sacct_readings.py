"""The ways in which text can be one row of sacct's columns.

sacct escapes nothing. What users type may hold the delimiter and newlines, and what Slurm writes may hold a delimiter
such as a comma. Only the shapes of Slurm's own values tell where a cell ends, and nothing is guessed.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue

FREE_TEXT = {"jobname", "submitline", "comment", "admincomment", "systemcomment", "workdir", "extra", "constraints"}
FREE_TEXT |= {"container", "wckey", "stdin", "stdout", "stderr", "mcslabel", "licenses", "reqreservation"}
JOB_ID = r"\d+(?:_\d+|_\[[\d,%:.+-]*\]?|\+\d+)?"
STEP = r"(?:\.[\w+]+)?"

_LIKELIEST_TO_HOLD_DELIMITERS = ("jobname", "submitline", "constraints")
_MAX_TRIES = 200_000
_MAX_MISSES = 10  # after which a longer text will not fit a shape either
_TRES = re.compile(r"(?:[\w/:.@-]+=[\w:.-]+(?:,(?!$)|$))*|\d+[KM]?")


class Ambiguous(InvalidValue):
    def __init__(self) -> None:
        super().__init__(
            "the row can be read in more than one way, as a job's name, folder, comment or command holds text that "
            "looks like other columns; list the job again with sacct --json, or with a --delimiter that nobody types"
        )


class _Shape(NamedTuple):
    fits: Callable[[str], object]
    marks: str = ""  # what it may hold besides letters and digits
    usually: Callable[[str], object] | None = None  # tried first


def _is_tres(text: str) -> bool:
    names = re.findall(r"([^,=]+)=", text)
    return bool(_TRES.fullmatch(text)) and len(set(names)) == len(names)


def _is_sorted_tres(text: str) -> bool:
    """As newer releases write it, which tells where one list ends and the next begins."""
    names = re.findall(r"([^,=]+)=", text)
    return _is_tres(text) and names == sorted(names)


def _shape(pattern: str, marks: str = "", usually: str | None = None) -> _Shape:
    return _Shape(re.compile(pattern).fullmatch, marks, re.compile(usually).fullmatch if usually else None)


_HOST = r"(?:[\w.-]|\[[\d,x-]+\])++"
_GRES = r"(?:PER_[A-Z]+:)?\w+(?::[\w.-]+)+|gpu"
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:Z|[+-]\d\d:?\d\d)?"
_WORD = _shape(r'[^\n"]*')
_SHAPES = {
    title: shape
    for titles, shape in {
        "jobid jobidraw": _shape(JOB_ID + STEP, "_[],%:.+-", usually=JOB_ID.replace("]?", "]") + STEP),
        "state": _shape(r"[A-Z][A-Z_]+\+?(?: by \d+)?", "_ "),
        "exitcode derivedexitcode": _shape(r"(?:\d+:\d+)?", ":"),
        "submit eligible start end": _shape(rf"{_TIME}|\d{{9,10}}|0|Unknown|None|N/A|", ":- "),
        "user account group cluster qos": _shape(r'[^\n"=\[\]]*'),
        "elapsed totalcpu usercpu systemcpu cputime timelimit avecpu mincpu reserved planned resvcpu "
        "plannedcpu": _shape(r"(?:\d+-)?(?:\d+:){0,2}\d+(?:\.\d+)?|UNLIMITED|INVALID|Partition_Limit|", ":-._"),
        # It follows SubmitLine in --format=ALL, where a shell's || must not pass for an empty one.
        "suspended": _shape(r"(?:\d+-)?(?:\d+:){0,2}\d+|INVALID|", ":-", usually=r"[\d:-]+|INVALID"),
        "alloccpus ncpus reqcpus nnodes allocnodes reqnodes ntasks elapsedraw cputimeraw uid gid priority associd "
        "qosraw wckeyid dbindex consumedenergy consumedenergyraw reqmem maxrss averss maxvmsize avevmsize maxpages "
        "avepages maxdiskread avediskread maxdiskwrite avediskwrite": _shape(r"(?:\d[\d.]*[KMGTP]?[cn?]?)?", "."),
        "timelimitraw": _shape(r"\d*|UNLIMITED|INVALID|Partition_Limit", "_"),
        "nodelist": _shape(rf"None assigned|\(\w+\)|(?:{_HOST}(?:,{_HOST})*)?", ",-._ "),
        "partition": _shape(r'[^\n"]*', ",", usually=r'[^\n",]*'),  # only a job that never ran has several
        "allocgres reqgres": _shape(rf"(?:(?:{_GRES})(?:,(?:{_GRES}))*)?|\w+", ",:_"),
        "flags": _shape(r"(?:[A-Z]\w+(?:,[A-Z]\w+)*)?", ","),
    }.items()
    for title in titles.split()
}
_TRES_SHAPE = _Shape(_is_tres, ",=/:.-", _is_sorted_tres)


class Grammar:
    """`used` are the places of the columns that are read: two readings that agree on those are as good as one."""

    def __init__(self, titles: list[str], separator: str, used: set[int]) -> None:
        self._titles, self._separator = titles, separator
        self._vital = {place for place in used if titles[place] not in FREE_TEXT}
        self._shapes = [_SHAPES.get(title, _TRES_SHAPE if "tres" in title else _WORD) for title in titles]
        self._spans = [set(separator) <= set(shape.marks) for shape in self._shapes]

    def cells(self, text: str) -> list[str] | None:
        """None if the text is no row. Raises Ambiguous."""
        pieces = text.split(self._separator)
        if len(pieces) < len(self._titles):
            return None
        search = _Search(self, pieces)
        return search.only_reading(as_usual=True) or search.only_reading(as_usual=False)

    def may_begin(self, line: str) -> bool:
        """Whether the line can be a row as far as some text with a newline in it."""
        first = next((place for place, title in enumerate(self._titles) if title in FREE_TEXT), None)
        if first is None or line.count(self._separator) < first:
            return False
        head = Grammar(self._titles[: first + 1], self._separator, set())
        return head.cells(line) is not None


class _Search:
    """A column takes the pieces between two delimiters. Each pass visits a column's possible starts once."""

    def __init__(self, grammar: Grammar, pieces: list[str]) -> None:
        self._grammar, self._pieces = grammar, pieces
        self._tries = 0

    def only_reading(self, as_usual: bool) -> list[str] | None:
        titles, count = self._grammar._titles, len(self._pieces)
        starts: list[list[int]] = [[0]]
        spans: list[list[tuple[int, int]]] = []
        for place, title in enumerate(titles):
            last = count - (len(titles) - 1 - place)
            if title in FREE_TEXT:
                starts[place] = [start for start in starts[place] if self._may_open(title, start, as_usual)]
                spans.append([])
                ends = list(range(starts[place][0] + 1, last + 1)) if starts[place] else []
            else:
                spans.append(
                    [(start, end) for start in starts[place] for end in self._ends(place, start, last, as_usual)]
                )
                ends = sorted({end for _, end in spans[place]})
            if not ends:
                return None
            starts.append(ends)
        if starts[-1][-1] != count:
            return None

        # Backwards, keeping only what leads to the end of the text
        starts[-1] = [count]
        for place in reversed(range(len(titles))):
            if titles[place] in FREE_TEXT:
                starts[place] = [start for start in starts[place] if start < starts[place + 1][-1]]
                continue
            onward = set(starts[place + 1])
            spans[place] = [span for span in spans[place] if span[1] in onward]
            starts[place] = sorted({start for start, _ in spans[place]})
            if place in self._grammar._vital and self._differ(place, spans[place]):
                raise Ambiguous

        cells, start = [], 0
        for place, title in enumerate(titles):
            if title in FREE_TEXT:
                ends = [end for end in starts[place + 1] if end > start]
                end = ends[-1] if title in _LIKELIEST_TO_HOLD_DELIMITERS else ends[0]
            else:
                end = max(end for begun, end in spans[place] if begun == start)
            cells.append(self._text(start, end))
            start = end
        return cells

    def _differ(self, place: int, spans: list[tuple[int, int]]) -> bool:
        if self._grammar._titles[place] == "nodelist":  # a name after it must not cost the job its hosts
            return len({self._pieces[start] for start, _ in spans}) > 1
        first = self._text(*spans[0])
        return any(self._text(*span) != first for span in spans[1:])

    def _may_open(self, title: str, start: int, as_usual: bool) -> bool:
        return not as_usual or title != "workdir" or self._pieces[start][:1] in ("", "/")

    def _ends(self, place: int, start: int, last: int, as_usual: bool) -> Iterator[int]:
        shape = self._grammar._shapes[place]
        fits = (as_usual and shape.usually) or shape.fits
        misses = 0
        for end in range(start + 1, (last if self._grammar._spans[place] else min(last, start + 1)) + 1):
            text = self._text(start, end)
            self._tries += 1 + len(text) // 1000
            if self._tries > _MAX_TRIES:
                raise Ambiguous
            if fits(text):
                misses = 0
                yield end
            elif text.count("[") <= text.count("]") and (misses := misses + 1) > _MAX_MISSES:
                return

    def _text(self, start: int, end: int) -> str:
        return self._grammar._separator.join(self._pieces[start:end])
