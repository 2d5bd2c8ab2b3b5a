"""A real site: its folder, its callers, and its service as a process on loopback."""

import os
import re
import signal
import subprocess
import sys
import time

from click.testing import CliRunner

from guacs.cli import main
from guacs.protocol.client import Client
from tests.support.forked import Forked

GUACS = [sys.executable, "-m", "guacs"]


def wait_for(condition, seconds=60, what=None):
    """The condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return result


def guacs(*arguments, status=0, **options):
    """Run a command inside this process, which is quick. The result has `stdout` and `stderr`."""
    os.umask(umask := os.umask(0))
    try:
        result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False, **options)
    finally:
        os.umask(umask)  # `serve` narrows it, which would make every later test's files private
    assert result.exit_code == status, result.output
    return result


def start_guacs(arguments, log, environment=None, program=GUACS):
    """A command in the background, with its output appended to the file `log`. Benchmarks get a real start."""
    if program is GUACS and "PYTEST_CURRENT_TEST" in os.environ:
        return Forked(arguments, log, environment)
    with log.open("ab") as output:
        command = [*program, *map(str, arguments)]
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


class Site:
    def __init__(self, folder, name="University A", timezone="UTC", database=None, exists=False, program=GUACS):
        self._program = program
        self.folder = folder
        self.log = folder / "service.log"
        self.url = None
        self.process = None
        self.port = 0
        self._tokens = {}
        self._clients = []
        if not exists:
            guacs(
                "init", folder, "--name", name, "--timezone", timezone, *(["--database", database] if database else [])
            )

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.stop()

    def configure(self, toml):
        """Add tables to guacs.toml. They count from the next start."""
        with (self.folder / "guacs.toml").open("a") as settings:
            settings.write(f"\n{toml}\n")

    def start(self, *options):
        """Start the service, on the port that it had before."""
        earlier = self.log.stat().st_size if self.log.exists() else 0
        arguments = ["serve", "--site", self.folder, "--port", str(self.port), *options]
        self.process = start_guacs(arguments, self.log, program=self._program)

        def announced():
            output = self.log.read_bytes()[earlier:].decode()
            assert self.process.poll() is None, output
            return re.search(r"https?://127\.0\.0\.1:(\d+)/guacs", output)

        address = wait_for(announced, 120, "the service to start")
        self.url, self.port = address[0], int(address[1])
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)
            self.process = None

    def kill(self):
        self.stop(signal.SIGKILL)

    def add_caller(self, name, *options):
        """The new caller's token."""
        return guacs("caller", "add", name, "--site", self.folder, *options).stdout.strip()

    def token(self, role="Administrator"):
        """The token of a caller that is named after its role, in lower case."""
        if role not in self._tokens:
            self._tokens[role] = self.add_caller(role.lower(), "--role", role)
        return self._tokens[role]

    def client(self, role="Administrator", token=None):
        self._clients.append(Client(self.url, token or self.token(role)))
        return self._clients[-1]

    def environment(self, role="Administrator"):
        """For a client command."""
        return {**os.environ, "GUACS_URL": self.url, "GUACS_TOKEN": self.token(role)}
