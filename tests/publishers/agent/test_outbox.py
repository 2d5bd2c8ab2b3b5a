from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.samples import Sample
from publishers.agent.outbox import Outbox
from publishers.agent.spool import Spool
from tests.support.cluster import recent


def test_samples_that_wait_for_the_service_outlive_a_crash_of_the_agent(shared_site, tmp_path):
    def call(*_):
        raise ServiceUnavailable("away")

    spool, now = Spool(tmp_path, "samples", "url", print), datetime.now(UTC).replace(microsecond=0)
    crashed = Outbox(SimpleNamespace(connection=SimpleNamespace(call=call)), spool, print)
    for number in range(3):
        crashed.add([Sample("crashed", now - timedelta(seconds=30 - 10 * number), "tick", number, 10)])
        crashed.send()
    assert len(list(spool.folder.iterdir())) == 1
    Outbox(shared_site.client(), spool, print).send()
    assert [point.mean for point in recent(shared_site.client(), "crashed")["tick"]] == [0, 1, 2]
