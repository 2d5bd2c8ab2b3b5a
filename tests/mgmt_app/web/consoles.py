"""`guacs console` as a process on loopback."""

import os
import re
import tempfile
from pathlib import Path

import urllib3

from mgmt_app.demo.local_site import toml_table, write_federation
from tests.support.needs import CHECKOUT, programs
from tests.support.site import start_guacs, wait_for

LOGS = CHECKOUT / "examples" / "logs"
COOKIES = {}  # of the running consoles, as a browser has them once it has opened their addresses
_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


class Console:
    def __init__(self, *options, **variables):
        self._variables = variables
        self._command = ["console", "--port", "0", *map(str, options)]

    @classmethod
    def of(cls, site, *options, role="Operator"):
        return cls("--url", site.url, f"--token={site.token(role)}", *options)

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GUACS_")}
        self.process = start_guacs(self._command, Path(self._log.name), environment | self._variables)

        def announced():
            assert self.process.poll() is None, self.output
            return re.search(r"(https?://127\.0\.0\.1:\d+)/(?:\?key=(\S+))? ", self.output)

        self.url, self.key = wait_for(announced, 120, "the console to start").groups()
        if self.key:
            COOKIES[self.url] = {"name": f"guacs_key_{self.url.rpartition(':')[2]}", "value": self.key, "url": self.url}
        return self

    def __exit__(self, *_):
        COOKIES.pop(self.url, None)
        self.process.terminate()
        status, output = self.process.wait(60), self.output
        self._log.close()
        assert status == 0 and "Traceback" not in output, output

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def get(self, path, **headers):
        if self.key:
            headers.setdefault("Authorization", f"Bearer {self.key}")
        return urllib3.request("GET", self.url + path, headers=headers, retries=False, timeout=120)


def chromium(playwright):
    [program] = programs("chromium-headless-shell")
    return playwright.chromium.launch(executable_path=program, args=[*_QUIET.split(), "--disable-sync"])


def federation_file(path, name, sites, *tables):
    """`sites` are a name, a site and our role there, and then any more settings."""
    entries = [
        toml_table("[[site]]", name=called, url=site.url, token=site.token(role), **dict(*more))
        for called, site, role, *more in sites
    ]
    return write_federation(path, name, *entries, *tables)
