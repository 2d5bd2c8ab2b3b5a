"""A real Trino on loopback: a coordinator and a worker, with the catalogs of examples/trino."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
import trino

from tests.support.needs import CHECKOUT
from tests.support.postgresql import free_port
from tests.support.site import wait_for

ROOT = Path("/opt/guacs-trino")
_SERVER, _EXAMPLES = ROOT / "opt/trino-server", CHECKOUT / "examples/trino"
# Short runs gain nothing from the optimising compiler.
_JAVA = ["-Xmx1G", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256M", "-Xverify:none"]


class Trino:
    """It reads the one database at `database_url`."""

    def __init__(self, postgresql):
        if not (ROOT / "installed").exists():
            pytest.skip("needs a Trino server; .ci/run installs it")
        self.database_url, self._catalog_url = postgresql.new_database(), postgresql.new_database()
        self._folder, self._nodes = Path(tempfile.mkdtemp(prefix="guacs-trino-")), []
        self.warehouse, self.port = self._folder / "warehouse", free_port()
        self.url = f"http://guacs@127.0.0.1:{self.port}/guacs/copy"

    def __enter__(self):
        with psycopg.connect(self._catalog_url) as connection:
            connection.execute((_EXAMPLES / "catalog.sql").read_text())
        for folder in ("plugin", "etc/catalog", "warehouse"):
            (self._folder / folder).mkdir(parents=True)
        for plugin in ("iceberg", "postgresql"):
            (self._folder / "plugin" / plugin).symlink_to(_SERVER / "plugin" / plugin)
        ours = {
            "db.example.org/iceberg": self._catalog_url.partition("@")[2],
            "db.example.org/guacs": self.database_url.partition("@")[2],
            "user=trino": "user=guacs",
            "/srv/warehouse": str(self.warehouse),
        }
        for example in _EXAMPLES.glob("*.properties"):
            text = example.read_text()
            for theirs, own in ours.items():
                text = text.replace(theirs, own)
            assert "example.org" not in text
            (self._folder / "etc/catalog" / example.name).write_text(text)
        try:
            self._start("coordinator", self.port)
            self._start("worker", free_port())
            wait_for(self._is_up, 280, "Trino to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self._nodes:
            node.kill()
            node.wait()
        shutil.rmtree(self._folder)

    def run(self, statement):
        options = {"user": "guacs", "catalog": "guacs", "schema": "copy", "max_attempts": 1}
        with closing(trino.dbapi.connect("127.0.0.1", self.port, **options)) as connection:
            return connection.cursor().execute(statement).fetchall()

    def empty_database(self):
        """The copy of what it held stays, as after a database was swapped by hand."""
        with psycopg.connect(self.database_url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self.database_url

    def _start(self, role, port):
        settings = {
            "coordinator": str(role == "coordinator").lower(),
            "node.environment": "test",
            "node.id": role,
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "node.external-address": "127.0.0.1",
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{self.port}",
            "plugin.dir": self._folder / "plugin",
            "query.max-length": 100_000_000,
            "query.max-memory-per-node": "500MB",
            "task.concurrency": 1,
        }
        config = self._folder / f"{role}.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command = [ROOT / "bin/java", *_JAVA, f"-Dconfig={config}", f"-Djava.io.tmpdir={self._folder}"]
        command += ["-cp", _SERVER / "lib/*", "io.trino.server.TrinoServer"]
        with config.with_suffix(".log").open("wb") as log:
            environment = {"PATH": os.defpath, "LANG": "C.UTF-8", "POSTGRESQL_PASSWORD": "unused"}
            self._nodes.append(subprocess.Popen(command, cwd=self._folder, env=environment, stdout=log, stderr=log))

    def _is_up(self):
        logs = [each.read_text() for each in self._folder.glob("*.log")]
        assert all(node.poll() is None for node in self._nodes), [each[-3000:] for each in logs]
        with suppress(trino.exceptions.Error, trino.exceptions.HttpError):
            active = "SELECT count(*) FROM system.runtime.nodes WHERE state = 'active'"
            return all("SERVER STARTED" in each for each in logs) and self.run(active) == [[2]]
