"""HTCondor's three accounts of a job: its ad in the history, an ad for each run in the epoch history, and events.

They divide a job differently, so a publisher keeps to the kind that it read first.
"""

import json
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from guacs.protocol.record import Record
from publishers.formats.base import Documents, Events, Lines, LogFile, Unfinished, UnreadableFile
from publishers.formats.htcondor.ads import Ad, finished_job, finished_run, slots_of, suspension_of
from publishers.formats.htcondor.events import BEGINS, EventLogs
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import ended, epoch_time

_FINISHED_AD = r"(?=(?:.+\n)*JobStatus = [34]\n)(?:[\w.]+ = .*\n)+"
_EPOCH_AD = r"(?:[\w.]+ = .*\n)+?EpochWriteDate = \d+\n"
_AD_ENDS = r"\*\*\*|\s*$"
_NAMES_A_JOB = r'(?s:.*?)"(?i:ClusterId)": ?\d'
_JSON_LINE = rf'\s*\[?\{{ ?"{_NAMES_A_JOB}'
_JSON_LIST = rf"\s*(\[\s*)?\{{\s*\n{_NAMES_A_JOB}"


class HTCondor(EventLogs):
    scheduler = "htcondor"

    @Lines(
        files=("*history*",),
        looks_like=r"\A(?!(?:.+\n)*?\*\*\* .*RunInstanceId)(?s:.*?)(^\*\*\* .*ClusterId|^\w+ = .*\n\n)",
        ends=_AD_ENDS,
    )
    def history(self, entry: str, file: LogFile) -> Events:
        return self._ad(Ad.from_text(entry))

    renamed_history = under_any_name(history, rf"{_FINISHED_AD}(\*\*\* |\n)")

    @Documents(files=("history.*",), looks_like=r"\A(?!(?s:.*)^\*\*\* )(?s:.*?)^ClusterId = \d")
    def history_of_one_job(self, text: str, file: LogFile) -> Events:
        if not text.endswith("\n"):
            raise Unfinished
        return self.history(text, file)

    renamed_history_of_one_job = under_any_name(history_of_one_job, rf"{_FINISHED_AD}\Z")

    @Lines(looks_like=rf"\A{_JSON_LINE}")
    def json_lines(self, line: str, file: LogFile) -> Events:
        return self._json(line)

    @Lines(looks_like=rf"\A{_JSON_LIST}", ends=r"\s*[\]}]")
    def json_list(self, entry: str, file: LogFile) -> Events:
        """An entry is an ad, after the bracket or comma that comes before it."""
        first_line = entry.lstrip("[], \n").partition("\n")[0]
        if not first_line:
            return []
        opened = entry[: entry.find("{")].rpartition("\n")[2].lstrip("[,")
        if not entry.rpartition("\n")[2].startswith(opened + "}"):
            raise Unfinished  # only a value in it has ended
        return self._json(entry[entry.find("{") :].rstrip(",] "))

    @Lines(files=("*history*", "job.*.ads"), looks_like=r"^\*\*\* .*RunInstanceId", ends=_AD_ENDS)
    def epoch_history(self, entry: str, file: LogFile) -> Events:
        return self.history(entry, file)

    renamed_epoch_history = under_any_name(epoch_history, _EPOCH_AD)

    @Lines(files=("*",), looks_like=rf"^{BEGINS}\d", begins=BEGINS, ends=r"\.\.\.\s*$")
    def events(self, entry: str, file: LogFile) -> Events:
        self._kind_in_use("events")
        return self.read_event(entry, file)

    def _kind_in_use(self, kind: str) -> str:
        first: str = self.state.setdefault("reads", kind)
        if (first == "events") != (kind == "events"):
            raise UnreadableFile(
                "history files and event logs divide a job differently, so reading both can count it twice; "
                f"this file is left unread, since {'an event log' if first == 'events' else 'a history'} came first"
            )
        return first

    def _json(self, text: str) -> Events:
        try:
            ads = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidValue(f"the ad is not JSON: {error}") from None
        found = [self._ad(Ad.from_json(ad)) for ad in (ads if isinstance(ads, list) else [ads])]
        return [event for events in found for event in events or ()] or None

    def _ad(self, ad: Ad) -> list[Event] | None:
        in_use = self._kind_in_use("epochs" if ad.is_epoch else "history")
        if ad.is_epoch and in_use == "history":
            self.warn("the epoch history is left out: the history, which came first, sums up the same runs")
            return None
        if ad.is_epoch:
            return self._run(ad)
        if in_use == "epochs" and slots_of(ad):
            self.warn(
                "jobs of the history that held a slot are left out: the epoch history, which came first, has them"
            )
            return None
        record = finished_job(ad)
        record = record and self._once_if_routed(ad, record)
        return ended(record) if record else None

    def _run(self, ad: Ad) -> list[Event] | None:
        job = f"{ad.count('clusterid')}.{ad.count('procid')}"
        suspended = suspension_of(ad)
        before, ended_at = self.recall("suspended", job) or (0, 0)
        record = finished_run(ad, before if ended_at < (ad.run_ended or 0) and before <= suspended else 0)
        if record and suspended:
            self.remember("suspended", job, [suspended, ad.run_ended])
        return ended(record) if record else None

    def _once_if_routed(self, ad: Ad, record: Record) -> Record | None:
        """The job router runs a copy of a job, and writes the copy's usage into the original too.

        The copy may be in another history, so the first of the two counts, and the second can only correct it.
        """
        copy, original = ad.text("routedtojobid"), ad.text("routedfromjobid")
        if not (copy or original) or record.end_time is None:
            return record
        pairs = [f"{one} {other}" for one, other in ((record.job_id, copy), (original, record.job_id)) if one and other]
        run: dict[str, Any] = {"job": record.job_id, "end": record.end_time.timestamp(), "user": record.user_name}
        run |= {"slots": slots_of(ad), "used": (record.wall_time or 0) * (record.processors or 0)}
        run["start"] = ad.amount("jobcurrentstartdate") or 0
        counted: Record | None = record
        for pair in pairs:
            first = self.recall("routed runs", self.recall("routed", pair) or "")
            if first and first["job"] != record.job_id and _are_one_run(first, run):
                end = epoch_time(first["end"])
                start = record.start_time and end and min(record.start_time, end)
                counted = record._replace(job_id=first["job"], start_time=start, end_time=end)
                counted = counted if run["used"] > first["used"] else None
                on_slot = first if first["slots"] else run
                run = first | {"slots": on_slot["slots"], "start": on_slot["start"]}
                run["used"] = max(first["used"], (record.wall_time or 0) * (record.processors or 0))
                break
        self.remember("routed runs", run["job"], run)
        for pair in pairs:
            self.remember("routed", pair, run["job"])
        return counted


def _are_one_run(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Users can make any two jobs name each other, but not start both in one slot at one time."""
    if first["user"] != second["user"]:
        return False
    return not (first["slots"] and second["slots"]) or all(first[key] == second[key] for key in ("slots", "start"))
