"""`make test-guest`: build the guest's disks, then run the boxed_*.py files of this folder in a box."""

import sys
import tempfile
from pathlib import Path

from tests.guest import image
from tests.mgmt_app.capacity.box import run_python_in_box
from tests.peers.yarn import peer

if lacking := image.lacking():
    sys.exit(lacking)
disks = image.build()
with tempfile.TemporaryDirectory() as scratch:
    files = sorted(Path(__file__).parent.glob("boxed_*.py"))
    options = ("-v", "-rP", "--tb=short", "--timeout=1200", "-p", "no:cacheprovider", *sys.argv[1:])
    run_python_in_box(Path(scratch), "-m", "pytest", *options, *files, share=[disks, peer.build()], seconds=3600)
    print(Path(scratch, "box.log").read_text())
