"""Usage Record XML: OGF's version 1.0, Gratia's namespace and EMI's Compute Accounting Record.

    <JobUsageRecord xmlns="http://schema.ogf.org/urf/2003/09/urf">
      <JobIdentity><LocalJobId>41</LocalJobId></JobIdentity> <Status>completed</Status>
      <WallDuration>PT1H</WallDuration> <EndTime>2026-03-10T13:00:00Z</EndTime>
    </JobUsageRecord>

Real records seldom validate, so elements are read by their local names, in any order.
"""

import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD, Field, Record
from guacs.protocol.wire.markup import Element
from guacs.tabular.record_ur import EXTENSION, RECORD_ID
from publishers.formats import spellings
from publishers.formats.base import Events, Format, LogFile, XmlElements
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import Outcome, ended, number, started, whole

# By the element's name in lower case, or by its name and its `type` or `description`
_FIELD_OF = {
    "globaljobid": "JobId",
    "localuserid": "UserName",
    "globalusername": "GridId",
    "jobname": "JobName",
    "projectname": "ProjectName",
    "queue": "Queue",
    "submithost": "FromHost",
    "starttime": "StartTime",
    "endtime": "EndTime",
    "wallduration": "WallTime",
    "nodecount": "NumNodes",
    "processors": "Processors",
    "exitstatus": "ExitCode",
    "exitcode": "ExitCode",
    "submittime": "SubmitTime",
    "queuetime": "SubmitTime",
    "timeinstant submit": "SubmitTime",
    "timeinstant ctime": "SubmitTime",
    "timeduration requested": "RequestedTime",
    "resource exitcode": "ExitCode",
    "gpus": "Gpus",
    "resource gpus": "Gpus",
    "timeinstant eligible": "EligibleTime",
    "timeinstant etime": "EligibleTime",
    "servicelevel qos": "Qos",
    "groupattribute fqan": "Fqan",
    f"consumableresource {EXTENSION}energy": "Energy",
    "resource pbs-jobname": "JobName",
    f"machinename {EXTENSION}source": "Source",
    **{f"resource {EXTENSION}{name.lower()}": name for name in FIELD},
}
# What stands in for a field that the record lacks, the best first
_SECOND_BEST = {
    "JobId": ("localjobid", "recordidentity"),
    "GridId": ("dn", "x509subjectname"),
    "ProjectName": ("voname", "group", "name", "localgroup"),
}
_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("completed", "done", "finished", "success"), ("completed", None)),
    **dict.fromkeys(("failed", "error"), spellings.FAILED),
    "aborted": ("aborted", None),
    **dict.fromkeys(("cancelled", "canceled", "killed", "removed"), spellings.CANCELLED),
    "timeout": spellings.TIMED_OUT,
}
_RUNNING, _WAITING = ("started", "running", "suspended"), ("queued", "held")
_HOST_NAME = re.compile(r"[\w.-]{1,128}")
_NO_TIME = 1970  # the year of a time of 0, which some probes write for a job that never started
_UNIT = re.compile(r"([KMGTPE]?)([Bb])")


class UsageRecords(Format):
    scheduler = "ur"

    @XmlElements(
        files=("*.xml",), looks_like=r"<(\w+:)?(Job)?UsageRecords?[\s>/]", names=("JobUsageRecord", "UsageRecord")
    )
    def document(self, element: Element, file: LogFile) -> Events:
        values, others = _read(element)
        is_ours = others.get("recordidentity", "").startswith(RECORD_ID)  # then what it lacks is unknown or withheld
        if not is_ours:
            _add_membership(values, others)
        for name, stand_ins in _SECOND_BEST.items():
            if name not in values and (text := next((others[key] for key in stand_ins if key in others), None)):
                values[name] = FIELD[name].parse(text)
        if _HOST_NAME.fullmatch(machine := others.get("machinename", "")):
            values.setdefault("Source", machine)
            values.setdefault("Cluster", machine)
        word = others.get("status", "").lower()
        if word in _WAITING:
            return None
        if word.lstrip("-").isdecimal():
            values.setdefault("ExitCode", FIELD["ExitCode"].parse(word))
        if word in _RUNNING:
            return started(_record(values | {"EndTime": None}))

        status, reason = _OUTCOMES.get(word) or self._by_exit_code(word, values.get("ExitCode"))
        start, end, wall = map(values.get, ("StartTime", "EndTime", "WallTime"))
        if start and not end and wall is not None:
            try:
                end = start + timedelta(seconds=int(wall))
            except OverflowError:
                raise InvalidValue("StartTime and WallDuration give an end after the year 9999") from None
        elif wall is None and start and end and start.year > _NO_TIME and not is_ours:
            wall = (end - start).total_seconds()
        values.update(EndTime=end, WallTime=wall, Status=status, EndReason=values.get("EndReason") or reason)
        return ended(_record(values))

    renamed_document = under_any_name(document, r"\s*(?=<)(?s:.*?)<(\w+:)?(Job)?UsageRecords?[\s>/]")

    def _by_exit_code(self, word: str, code: int | None) -> Outcome:
        if code is not None:
            return spellings.EXITED_BADLY if code else spellings.COMPLETED
        if word in ("", "unknown"):
            self.warn("records that have no Status are in no failure rate")
            return spellings.NO_OUTCOME
        self.warn(f"the Status {quoted(word)} is not known; its records count as failed")
        return spellings.FAILED


def _record(values: dict[str, Any]) -> Record:
    return Record._make(map(values.get, FIELD))


def _add_membership(values: dict[str, Any], others: dict[str, str]) -> None:
    """Gratia's VOName may be an FQAN; CAR's Group is the VO; SGAS has a Name, and a Group and Role for each FQAN."""
    fqan = values.get("Fqan") or (others["voname"] if others.get("voname", "").startswith("/") else "")
    if not fqan and "name" in others and "group" in others:
        fqan = f"/{others['group'].lstrip('/')}" + (f"/Role={others['role']}" if "role" in others else "")
    names = (others.get(key, "") for key in ("reportablevoname", "voname", "name", "group"))
    vo = (next(filter(None, names), "") or fqan).lstrip("/").partition("/")[0]
    for name, text in (("Vo", vo), ("Fqan", fqan)):
        if text:
            values.setdefault(name, FIELD[name].parse(text))


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    return name.rpartition("}")[2].lower()


@lru_cache(maxsize=1024)
def _meaning(tag: str, *items: tuple[str, str]) -> tuple[str, Field | None, dict[str, str]]:
    """Such an element's plain name, the field that it gives as it stands, if any, and its attributes."""
    name, attributes = _plain(tag), {_plain(key): value for key, value in items}
    label = (attributes.get("type") or attributes.get("description", "")).lower()
    if name == "servicelevel" and not label:  # one with a type is a benchmark
        return name, FIELD["Qos"], attributes
    return name, FIELD.get(_FIELD_OF.get(name) or _FIELD_OF.get(f"{name} {label}", "")), attributes


def _read(record: Element) -> tuple[dict[str, Any], dict[str, str]]:
    """The fields that the record gives, and the text of its other elements."""
    values: dict[str, Any] = {}
    others: dict[str, str] = {}
    cpu: dict[str, float] = {}
    hosts: list[str] = []
    for element in _leaves(record):
        text, items = element.text, element.items()
        name, field, attributes = _meaning(element.tag)
        if name == "recordidentity":
            text = next((value for key, value in reversed(items) if _plain(key) == "recordid"), "")
        elif items:
            name, field, attributes = _meaning(element.tag, *items)
        if field:
            if (value := field.parse(text)) is not None:
                values.setdefault(field.name, value)
        elif not text or text.isspace():
            continue
        elif name == "cpuduration":
            cpu[attributes.get("usagetype", "all")] = FIELD["CpuTime"].parse(text)
        elif name == "host":
            hosts += re.split(r"[,+\s]+", text.strip())
        elif name == "charge":
            values["Charge"] = _charge(text)
        elif name in ("memory", "disk", "network"):
            _add_size(values, name.title(), text, attributes)
        else:
            others.setdefault(name, text.strip())
    if cpu:
        values["CpuTime"] = cpu.get("all", round(sum(cpu.values()), 3))
    if hosts:
        values.setdefault("ExecHost", FIELD["ExecHost"].parse(" ".join(hosts)))
    return values, others


def _leaves(record: Element) -> list[Any]:
    """Other extensions are left shut: a file transfer has a StartTime of its own."""
    leaves: list[Element] = []
    for child in record.iterchildren("*"):
        if len(child) and _plain(str(child.tag)) in ("jobidentity", "useridentity"):
            leaves += child.iterdescendants("*")
        else:
            leaves.append(child)
    return leaves


def _charge(text: str) -> Any:
    """The standard's Charge is a float, with any number of places."""
    with suppress(ArithmeticError):
        if (rounded := round(Decimal(text), 6)) != Decimal(text):
            text = str(rounded)
    return FIELD["Charge"].parse(text)


def _add_size(values: dict[str, Any], field: str, text: str, attributes: dict[str, str]) -> None:
    unit = _UNIT.fullmatch(attributes.get("storageunit", ""))
    if not unit or attributes.get("metric") in ("average", "min"):
        return  # the standard has no default unit, and our fields hold peaks and totals
    if field == "Memory" and attributes.get("type", "").lower() in ("physical", "rss", "resident"):
        field = "ResidentMemory"
    amount = whole(text, field) if text.isdecimal() else number(text, field)
    size = round(amount * 1024 ** " KMGTPE".index(unit[1] or " "))
    size = size // 8 if unit[2] == "b" else size
    earlier = values.get(field, 0)
    values[field] = FIELD[field].parse(str(max(earlier, size) if "Memory" in field else earlier + size))
