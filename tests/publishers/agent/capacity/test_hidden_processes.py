import subprocess
import sys

from tests.support.needs import programs, root

AS_NOBODY = """
import os, threading
from publishers.agent.capacity.options import CapacitySettings
from publishers.agent.capacity.reporting import report_capacity
os.setgroups([]); os.setgid(65534); os.setuid(65534)
(stop := threading.Event()).set()
report_capacity(CapacitySettings(), None, stop, 1)
"""


def test_a_collector_that_cannot_see_the_load_does_not_call_the_node_free():
    root()
    programs("unshare")
    script = 'mount -t proc -o hidepid=2 proc /proc && "$0" -c "$1"; exit $?'
    command = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, sys.executable, AS_NOBODY]
    assert "mounted with hidepid; run it as root" in subprocess.run(command, capture_output=True, text=True).stderr
