"""People type a job's number, where the scheduler's id is `123.head`, `123_4` or `123[4].head`."""

import re
from dataclasses import replace

from guacs.protocol.client import Client
from guacs.protocol.selection import Selection

MAX_IDS = 400  # a selection takes 500 values
_TYPED = re.compile(r"[\w\[\]+.-]+")
_SEPARATORS = "._[+"


def id_test(typed: str) -> str:
    """An XPath predicate, for what `ids_meant` has found something for."""
    return " or ".join([f"g:JobId = '{typed}'", *(f"starts-with(g:JobId, '{typed}{each}')" for each in _SEPARATORS)])


def ids_meant(client: Client, selection: Selection, typed: str) -> dict[str, bool]:
    """The ids of the selected jobs that are this one or extend it, and whether each is running."""
    if not _TYPED.fullmatch(typed):
        return {}
    alike = replace(selection, job=None, where=id_test(typed))
    groups = client.summarize(["JobId"], alike, measures=["RunningJobs", "StaleJobs"], count_at="end").groups
    return {
        job_id: any(group.sums[name].value for name in ("RunningJobs", "StaleJobs") if name in group.sums)
        for group in groups
        if (job_id := group.keys[0])
    }
