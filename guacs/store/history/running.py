"""Read the runs that have started and not ended."""

from sqlalchemy import select

from guacs.protocol.changes import RunningJob
from guacs.protocol.view import View
from guacs.store.database import Database
from guacs.store.rows import from_json, from_seconds
from guacs.store.tables import open_runs


def running_jobs(database: Database, starts: View, progress: View) -> list[RunningJob]:
    """As much of each run as a subscriber to JobStarted and JobCurrentStatus would know, the earliest first."""
    with database.read() as connection:
        rows = connection.execute(select(open_runs.c.start, open_runs.c.progress, open_runs.c.updated)).all()
    jobs = []
    for start_json, progress_json, updated in rows:
        start = from_json(start_json)
        if (shown := starts.cut(start)) is None:
            continue
        latest = progress.cut(from_json(progress_json).filled_from(start)) if progress_json else None
        # The time of a report that the view hides is hidden with it.
        heard = from_seconds(updated) if latest or not progress_json else None
        jobs.append(RunningJob(latest.filled_from(shown) if latest else shown, heard))
    return sorted(jobs, key=lambda job: (str(job.record.start_time), job.record.job_id or "", repr(job.record)))
