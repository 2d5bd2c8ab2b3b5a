"""Debian's ZooKeeper, on loopback."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import programs
from tests.support.site import wait_for

_JAR = Path("/usr/share/java/zookeeper.jar")
_MAIN = "org.apache.zookeeper.server.ZooKeeperServerMain"


def needs_zookeeper():
    programs("java")
    pytest.importorskip("kazoo")
    if not _JAR.exists():
        pytest.skip("needs Debian's zookeeper; .ci/run installs it", allow_module_level=True)


class ZooKeeper:
    """A session that is not heard from for 4 s is lost."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"
        self._data, self._settings = folder / "zookeeper", folder / "zoo.cfg"
        self._settings.write_text(
            f"dataDir={self._data}\nclientPort={self._port}\nclientPortAddress=127.0.0.1\n"
            "tickTime=500\nmaxSessionTimeout=4000\nadmin.enableServer=false\nforceSync=no\npreAllocSize=64\n"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.wipe()

    def start(self):
        options = ("-Xmx64m", "-XX:TieredStopAtLevel=1", "-Dzookeeper.jmx.log4j.disable=true")
        self._process = subprocess.Popen(["java", *options, "-cp", _JAR, _MAIN, self._settings])
        wait_for(self._is_serving, what="ZooKeeper to start")

    def wipe(self):
        """Stop it, and lose its data."""
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._data, ignore_errors=True)

    def _is_serving(self):
        assert self._process.poll() is None
        try:
            with socket.create_connection(("127.0.0.1", self._port), timeout=2) as connection:
                connection.sendall(b"srvr")
                return b"Mode: standalone" in connection.makefile("rb").read()
        except OSError:
            return False
