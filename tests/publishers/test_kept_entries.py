"""What the service refused is kept as XML, and read again for a retry."""

from datetime import UTC, datetime

import pytest

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event, Topic
from guacs.protocol.executions import Execution
from guacs.protocol.record import Record
from publishers.send.sender import from_xml, to_xml

START = datetime(2026, 3, 1, tzinfo=UTC)
STARTED = Event(Topic.STARTED, Record(job_id="1", job_name="a<b", start_time=START))


@pytest.mark.parametrize("entry", [STARTED, Execution(job_id="1", execution_id="0", start_time=START)])
def test_a_kept_entry_is_read_as_it_was(entry):
    assert from_xml(to_xml(entry)) == entry


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (to_xml(STARTED).replace("JobName", "JobNam"), "JobNam is not known"),
        (to_xml(STARTED)[:-1], "not well-formed"),
        (to_xml(STARTED) * 2, "one event"),
        ("<g:JobSuspended/>", "one event"),
    ],
)
def test_a_bad_edit_is_named(text, cause):
    with pytest.raises(InvalidValue, match=cause):
        from_xml(text)
