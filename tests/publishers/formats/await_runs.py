"""For a rig: await_runs.py COUNT SOURCE... returns once the service has that many runs of each Source."""

import os
import sys

from guacs.protocol.client import Client
from guacs.protocol.selection import Selection
from tests.support.site import wait_for

if __name__ == "__main__":
    count, *sources = sys.argv[1:]
    with Client(os.environ["GUACS_URL"], os.environ["GUACS_TOKEN"]) as client:
        wait_for(
            lambda: all(len(list(client.records(Selection(source=source)))) >= int(count) for source in sources),
            what=f"{count} runs from each of {sources}",
        )
