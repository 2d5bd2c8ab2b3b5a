"""`guacs` as a process of its own, forked from one that has done the imports. Those are most of a start's cost."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

from guacs.cli import main

_FORKS = multiprocessing.get_context("forkserver")
# A child imports the main module again, which is pytest.
_FORKS.set_forkserver_preload(
    ["pytest", "guacs.service.commands", "guacs.service.server", "mgmt_app.web.server", "publishers.send.publisher"]
)


class Forked:
    """It behaves as a Popen whose output is appended to `log`."""

    def __init__(self, arguments, log, environment=None):
        self.args = [str(each) for each in arguments]
        environment = dict(os.environ if environment is None else environment)
        log.touch()
        self._process = _FORKS.Process(target=_run, args=(self.args, log, environment), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, log, environment):
    multiprocessing.current_process().daemon = False  # so that it may have children, as any command may
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    main(arguments, prog_name="guacs")
