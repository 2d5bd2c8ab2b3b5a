"""The process that runs one expression for `fallback`. It reads a job's line and a document, and writes JSON lines."""

import json
import resource
import signal
import sys
from contextlib import suppress

from lxml import etree

from guacs.query.program import Program

TOO_LARGE = 3


def main() -> int:
    job = json.loads(sys.stdin.buffer.readline())
    # The alarm ends this process even if the service, which would kill it, has died.
    signal.alarm(job["seconds"] + 1)
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (job["memory"], job["memory"]))
    room = job["result_bytes"]
    try:
        root = etree.parse(sys.stdin.buffer).getroot()
        for result in Program(**job["program"]).results(root):
            room -= sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode() + b"\n")
            if room < 0:
                return TOO_LARGE
    except (MemoryError, etree.LxmlError):
        # The document and the expression are known to be valid, so libxml2 ran out of memory or of depth.
        return TOO_LARGE
    return 0


if __name__ == "__main__":
    sys.exit(main())
