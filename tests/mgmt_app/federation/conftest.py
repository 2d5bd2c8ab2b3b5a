import json
import socket
from contextlib import ExitStack

import pytest

from tests.support.site import Site


@pytest.fixture(scope="module")
def start_site(tmp_path_factory):
    """Starts a site that lasts for the module."""
    with ExitStack() as stack:

        def start(name, currency=None, timezone="UTC", policies=()):
            site = Site(tmp_path_factory.mktemp("site") / "site", name, timezone)
            site.name = name
            if currency:
                settings = site.folder / "guacs.toml"
                settings.write_text(f'currency = "{currency}"\n{settings.read_text()}')
            for policy in policies:
                (site.folder / "policies" / policy.name).write_bytes(policy.read_bytes())
            return stack.enter_context(site)

        yield start


@pytest.fixture
def federation_file(tmp_path):
    """Writes a file of (name, url, token) entries. A Site and a role will do for one."""

    def write(*entries, top="", more=""):
        tables = [top]
        for entry in entries:
            name, url, token = entry if len(entry) == 3 else (entry[0].name, entry[0].url, entry[0].token(entry[1]))
            tables.append(f'[[site]]\nname = {json.dumps(name)}\nurl = "{url}"\ntoken = "{token}"\n')
        path = tmp_path / "federation.toml"
        path.write_text("\n".join([*tables, more]))
        return path

    return write


@pytest.fixture
def stopped_site():
    """An entry whose port is ours, and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield "Company C", f"http://127.0.0.1:{unused.getsockname()[1]}/guacs", "token"
