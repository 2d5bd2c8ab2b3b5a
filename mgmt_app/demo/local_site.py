"""A real site on loopback, made with the commands that an administrator would type."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from guacs.protocol.client import Client
from mgmt_app.demo.stage import Stage

PUBLISHER = "publisher"
OPERATOR = "operator"


class LocalSite:
    def __init__(self, stage: Stage, name: str, folder_name: str, timezone: str | None) -> None:
        self.name = name
        self.folder = stage.folder / folder_name
        self.url = ""
        self._stage = stage
        self._tokens: dict[str, str] = {}
        stage.run("init", self.folder, f"--name={name}", *([f"--timezone={timezone}"] if timezone else []))

    def serve(self, roles: Mapping[str, str]) -> None:
        """Start the service, with a caller of each name and role. More options of `caller add` may follow a role."""
        service = self._stage.start("serve", "--site", self.folder, "--host", "127.0.0.1", "--port", "0")
        output = self.administer(*(("caller", "add", name, "--role", *role.split()) for name, role in roles.items()))
        self._tokens = dict(zip(roles, re.findall(r"^\S+$", output, re.MULTILINE), strict=True))
        self.url = service.announced(r"http://127\.0\.0\.1:\d+/guacs")

    def administer(self, *commands: Sequence[str]) -> str:
        return self._stage.run_all([[*command, "--site", str(self.folder)] for command in commands])

    def client(self, caller: str | None) -> Client:
        return Client(self.url, self._tokens[caller] if caller else None)

    def environment(self, caller: str) -> dict[str, str]:
        return {"GUACS_URL": self.url, "GUACS_TOKEN": self._tokens[caller]}

    def entry(self, caller: str) -> str:
        """This site in a federation file."""
        return toml_table("[[site]]", name=self.name, url=self.url, token=self._tokens[caller])


def toml_table(header: str, **values: object) -> str:
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return "\n".join([header, *lines, ""])


def write_federation(path: Path, name: str, *tables: str) -> Path:
    """The first site is home."""
    path.write_text("\n".join([toml_table("# Written by guacs", version=1, name=name), *tables]), encoding="utf-8")
    return path
