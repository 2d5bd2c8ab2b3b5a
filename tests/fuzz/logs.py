"""A log format, through the runner. An input is one or more files, with a form feed between them."""

import json
import sys
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch
from zoneinfo import ZoneInfo

from guacs.protocol.errors import GuacsError, InvalidValue
from guacs.protocol.events import Event
from guacs.protocol.wire import markup
from guacs.protocol.wire.namespaces import GUACS
from guacs.protocol.wire.records import event_xml, read_record
from guacs.tabular.record_csv import records_csv
from guacs.tabular.record_ur import records_ur
from publishers import log as log_module
from publishers.merging import as_stored
from publishers.tail.parsing import Parser
from publishers.tail.reader import Reader
from tests.fuzz.mutation import Trees, Words
from tests.fuzz.target import Target
from tests.publishers.formats import lines
from tests.publishers.formats.reading import CAPTURES, QuietReport
from tests.support.needs import CHECKOUT, SHARED
from tests.support.records import COMPLETE

_ZONE = ZoneInfo("America/New_York")
_EXAMPLES = CHECKOUT / "examples" / "logs"
_LINES_PER_SEED = {"htcondor": 150, "globus": 40, "ourgrid": 60}
_SEEDS_A_FILE = 6
_CSV = "".join(records_csv([COMPLETE]))
_MADE_UP = {
    "csv": [_CSV, 'Job ID;End Time;CPU Time;Charge;Memory;Job Name\n7;31/03/2026 13:00;1:00:00;1.234,5;2 GB;"a\nb"\n'],
    "gridengine": [lines.gridengine(category="-l h_rt=1:00:00,h_vmem=2G,gpu=1", pe="smp", slots=4)],
    "htcondor": [lines.condor_ad(), "".join(lines.condor_event(kind, "03/10 12:00:00") for kind in (0, 1, 10, 11, 5))],
    "lsf": [lines.lsf(), lines.lsf(hosts='2 "4*n1" "n2"', state=32, wait_status=256)],
    "pbs": [lines.pbs("S") + lines.pbs("D") + lines.pbs(exec_host="n1/0-3+n2/0*8", Resource_List__nodes="2:ppn=4")],
    "sacct": [lines.sacct({}, {"JobID": "41.batch", "MaxRSS": "2G", "TotalCPU": "01:02.500"})],
    "slurm": [lines.jobcomp(nodes="n[01-03,07]", count=4, ids="ArrayJobId=40 ArrayTaskId=1 ")],
    "swf": ["; Version: 2.2\n; UnixStartTime: 1773144000\n1 0 10 3600 4 90.5 2048 4 7200 4096 1 3 2 7 1 1 -1 -1\n"],
    "ur": ["".join(records_ur([COMPLETE]))],
    "yarn": [lines.yarn()],
}


@contextmanager
def log(name, folder):
    seeds = [text.encode() for text in _MADE_UP.get(name, ())]
    if ours := sorted((_EXAMPLES / name).glob("*.log")):
        seeds.append(b"\f".join(file.read_bytes() for file in ours))
    for place in (_EXAMPLES, CAPTURES, SHARED / "logs"):
        for file in sorted([*(place / name).glob("*"), *(place / name).glob("gram-audit/*")]):
            if (
                file.is_file()
                and file.suffix not in (".json", ".tsv")
                and not file.name.startswith(("sacct", "slurmd"))
            ):
                seeds += _excerpts(name, file.read_bytes())
    if name == "sacct":
        seeds += [each for file in sorted(CAPTURES.glob("slurm/sacct*")) for each in _excerpts(name, file.read_bytes())]
    found_once = patch.object(log_module, "format_named", return_value=log_module.format_named(name))
    with found_once, patch.object(Parser, "reject", _strict(Parser.reject)):
        yield Target(partial(_run, name, folder), seeds, Trees(seeds) if name == "ur" else Words(seeds))


def _excerpts(name, content):
    if name == "ur":
        return [content]
    every, count = content.splitlines(keepends=True), _LINES_PER_SEED.get(name, 6)
    header = every[:1] if name == "sacct" else []
    starts = range(0, len(every), count * max(1, len(every) // count // _SEEDS_A_FILE))
    return [b"".join([*header, *every[start : start + count]]) for start in starts]


def _strict(reject):
    """The runner turns a format's oversight into a rejection, which would hide it."""

    def strict(*arguments):
        if (error := sys.exception()) and not isinstance(error, GuacsError):
            raise error
        reject(*arguments)

    return strict


def _run(name, folder, data):
    contents = data.split(b"\f", 7)
    paths = tuple(folder / f"log{number}" for number in range(len(contents)))
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    reader = Reader(log_module.Log(name, paths, _ZONE), QuietReport())
    arrived = [_arrives(event) for batch in reader.round() for event in batch.events]
    json.dumps(reader.to_json())
    return any(arrived)


def _arrives(event):
    """The service must read what `guacs convert` prints, and may refuse only what that rejects with a message."""
    element = markup.parse(f'<g:sent xmlns:g="{GUACS}">{event_xml(event)}</g:sent>'.encode())[0]
    try:
        expected = Event(event.topic, as_stored(event.record)).record
    except InvalidValue:
        return False
    assert Event(event.topic, read_record(element)).record == expected, "the service would store other values"
    return True
