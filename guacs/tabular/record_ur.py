"""Records as OGF Usage Record 1.0 (GFD.98).

What the standard has no element for, or forbids in its element (a size of 0, a host name with an underscore), goes
in a `Resource` whose description is `guacs:` and the field's name. Nothing is lost on the way back.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator

from guacs.protocol.record import FIELD, Record
from guacs.protocol.wire.markup import leaf, tag

URF = "http://schema.ogf.org/urf/2003/09/urf"
EXTENSION = "guacs:"
RECORD_ID = "urn:guacs:"

_LABEL = r"[a-zA-Z0-9][a-zA-Z0-9-]*[a-zA-Z0-9]"
_DOMAIN_NAME = re.compile(rf"(?=.{{1,255}}$){_LABEL}(\.{_LABEL})*")

# Each field's element and attributes, in the schema's order
_ELEMENTS: dict[str, tuple[str, dict[str, str]]] = {
    "JobName": ("JobName", {}),
    "Charge": ("Charge", {}),
    "Status": ("Status", {}),
    "Disk": ("Disk", {"urf:storageUnit": "B"}),
    "Memory": ("Memory", {"urf:storageUnit": "B", "urf:metric": "max", "urf:type": "virtual"}),
    "ResidentMemory": ("Memory", {"urf:storageUnit": "B", "urf:metric": "max", "urf:type": "physical"}),
    "Network": ("Network", {"urf:storageUnit": "B"}),
    "RequestedTime": ("TimeDuration", {"urf:type": "requested"}),
    "SubmitTime": ("TimeInstant", {"urf:type": "submit"}),
    "EligibleTime": ("TimeInstant", {"urf:type": "eligible"}),
    "Qos": ("ServiceLevel", {"urf:type": "qos"}),
    "WallTime": ("WallDuration", {}),
    "CpuTime": ("CpuDuration", {}),
    "NumNodes": ("NodeCount", {}),
    "Processors": ("Processors", {}),
    "EndTime": ("EndTime", {}),
    "StartTime": ("StartTime", {}),
    "Source": ("MachineName", {"urf:description": f"{EXTENSION}Source"}),
    "FromHost": ("SubmitHost", {}),
    "Queue": ("Queue", {}),
    "ProjectName": ("ProjectName", {}),
    "ExecHost": ("Host", {}),
    "Energy": ("ConsumableResource", {"urf:units": "J", "urf:description": f"{EXTENSION}Energy"}),
}


def records_ur(records: Iterable[Record]) -> Iterator[str]:
    """One `UsageRecords` document, with a line for each record."""
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<UsageRecords xmlns="{URF}" xmlns:urf="{URF}">\n'
    for record in records:
        yield f"{_usage_record(record)}\n"
    yield "</UsageRecords>\n"


def _usage_record(record: Record) -> str:
    texts = {
        name: field.kind.to_xml(value)
        for (name, field), value in zip(FIELD.items(), record, strict=True)
        if value is not None
    }
    identity = "\n".join(texts.get(name, "") for name in ("Source", "JobId", "EndTime"))
    if "Cluster" in texts:
        identity += f"\n{texts['Cluster']}"
    parts = [
        tag("RecordIdentity", urf__recordId=f"{RECORD_ID}{hashlib.sha256(identity.encode()).hexdigest()[:32]}"),
        tag("JobIdentity", leaf("LocalJobId", texts.pop("JobId", None))),
    ]
    if user := leaf("LocalUserId", texts.pop("UserName", None)) + leaf("GlobalUserName", texts.pop("GridId", None)):
        parts.append(tag("UserIdentity", user))
    texts.setdefault("Status", "unknown")  # the schema demands one, even where policy withholds it
    for name, (element, attributes) in _ELEMENTS.items():
        if name in texts and (contents := _allowed(name, texts[name])):
            parts += [leaf(element, content, **attributes) for content in contents]
            del texts[name]
    parts += [leaf("Resource", text, urf__description=f"{EXTENSION}{name}") for name, text in texts.items()]
    return tag("JobUsageRecord", "".join(parts))


def _allowed(name: str, text: str) -> list[str]:
    """The contents of a field's elements, or nothing where the schema forbids the value."""
    if name in ("Source", "FromHost", "ExecHost"):
        hosts = text.split() if name == "ExecHost" else [text]
        return hosts if all(map(_DOMAIN_NAME.fullmatch, hosts)) else []
    return [] if FIELD[name].kind.name == "integer" and text == "0" else [text]
