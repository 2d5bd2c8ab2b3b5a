"""Real software on a throw-away host: a script from tests/rigs, run by box.sh."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.needs import CHECKOUT, programs, root

RIGS = CHECKOUT / "tests" / "rigs"
BOX_ZONE = "America/Sao_Paulo"


def run_in_box(script, out, *, host="box.example.org", site=None, share=(), seconds=240):
    """Run a script to its end, and fail with its output if it fails. It sees the folder `out` as /mnt.

    It can call `guacs` and `wait_until SECONDS COMMAND...`. Given a `site` that is not running, it can also call
    `start_service`, after which `guacs` acts as that site's Administrator. The box has a network of its own, so to
    see what was stored, start the site again afterwards.
    """
    root()
    programs("unshare", "ip")
    out.mkdir(parents=True, exist_ok=True)
    out.chmod(0o755)
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "GUACS_PYTHON": sys.executable}
    shared = {CHECKOUT, Path(sys.prefix), Path(sys.base_prefix), *share}
    if site:
        environment |= {"GUACS_SITE": str(site.folder), "GUACS_TOKEN": site.token()}
        shared.add(site.folder)
    command = ["bash", RIGS / "box.sh", host, RIGS / script, out, *sorted(shared)]
    transcript = out / "box.log"
    with transcript.open("wb") as log:
        box = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        status = box.wait(seconds)
    except subprocess.TimeoutExpired:
        status = f"none after {seconds} seconds"
    finally:
        box.kill()
        box.wait()
    assert status == 0, f"{script} ended with status {status}:\n{transcript.read_text(errors='replace')[-4000:]}"
