"""Running jobs and pages of changes as XML."""

from guacs.protocol.changes import Change, ChangePage, RunningJob
from guacs.protocol.record import Record
from guacs.protocol.values import format_time, parse_time
from guacs.protocol.wire.markup import Element, child_text, is_true, leaf, tag
from guacs.protocol.wire.namespaces import G
from guacs.protocol.wire.records import fields_xml, read_record, record_xml


def running_job_xml(job: RunningJob) -> str:
    return tag("g:RunningJob", fields_xml(job.record), updated=job.updated and format_time(job.updated))


def read_running_job(element: Element) -> RunningJob:
    updated = element.get("updated")
    return RunningJob(read_record(element), parse_time(updated) if updated else None)


def change_page_xml(page: ChangePage) -> str:
    changes = (
        tag(
            "g:Change", "".join(record_xml(name, side) for name, side in (("Old", each.old), ("New", each.new)) if side)
        )
        for each in page.changes
    )
    return tag("g:GetChangesResponse", "".join(changes) + leaf("g:Cursor", page.cursor) + leaf("g:More", page.more))


def read_change_page(response: Element) -> ChangePage:
    def side(change: Element, name: str) -> Record | None:
        element = change.find(G + name)
        return None if element is None else read_record(element)

    changes = [Change(side(change, "Old"), side(change, "New")) for change in response.iterchildren(f"{G}Change")]
    changes = [change for change in changes if change.old or change.new]
    return ChangePage(changes, child_text(response, "Cursor") or "", is_true(child_text(response, "More")))
