"""A real ResourceManager and NodeManager. They listen on YARN's usual ports, so start them only inside a box."""

import fcntl
import hashlib
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import urllib3

from tests.support.site import wait_for

URL = "http://127.0.0.1:8088"

_HERE = Path(__file__).parent
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_SERVER = "org.apache.hadoop.yarn.server"
NODE_MANAGER = f"{_SERVER}.nodemanager.NodeManager"
_JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
_OPEN_TO_GUICE = "--add-opens=java.base/java.lang=ALL-UNNAMED"
_LOG_SETTINGS = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c: %m%n
"""


def build():
    """The folder of YARN's jars and the compiled launcher. It needs Maven Central the first time."""
    sources = b"".join((_HERE / name).read_bytes() for name in ("pom.xml", "Application.java"))
    folder = Path(tempfile.gettempdir(), f"guacs-yarn-{hashlib.sha256(sources).hexdigest()[:12]}")
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "Application.class").exists():
            shutil.copy(_HERE / "pom.xml", folder)
            subprocess.run(["mvn", "-q", "-B", _COPY_GOAL, f"-DoutputDirectory={folder}"], cwd=folder, check=True)
            subprocess.run(
                ["javac", "-proc:none", "-cp", f"{folder}/*", "-d", folder, _HERE / "Application.java"], check=True
            )
    return folder


def java(classpath, main, *arguments):
    return [*_JAVA, _OPEN_TO_GUICE, "-cp", classpath, main, *map(str, arguments)]


class Cluster:
    """One node, whose scheduler counts cores as well as memory. Its web interface refuses anonymous requests."""

    def __init__(self, folder, cores, megabytes, settings=()):
        self._folder = folder
        self._classpath = f"{folder}:{build()}:{build()}/*"
        self._processes = []
        self.log = folder / "hadoop-yarn-resourcemanager-box.log"
        folder.mkdir()
        (folder / "log4j.properties").write_text(_LOG_SETTINGS)
        _write_settings(folder / "capacity-scheduler.xml", _SCHEDULER)
        _write_settings(folder / "yarn-site.xml", _site(folder, cores, megabytes) | dict(settings))

    def __enter__(self):
        self.resource_manager = self._start(f"{_SERVER}.resourcemanager.ResourceManager", log=self.log)
        self.start_node_manager()
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def start_node_manager(self):
        earlier = {node["id"] for node in self.nodes()}
        self.node_manager = self._start(NODE_MANAGER, log=self._folder / "nodemanager.log")

        def joined():
            assert self.node_manager.poll() is None, (self._folder / "nodemanager.log").read_text()[-3000:]
            assert self.resource_manager.poll() is None, self.log.read_text()[-3000:]
            return {node["id"] for node in self.nodes()} - earlier

        (self.node_id,) = wait_for(joined, 120, "the NodeManager to join")

    def nodes(self):
        try:
            reply = urllib3.request(
                "GET", f"{URL}/ws/v1/cluster/nodes?states=RUNNING&user.name=root", retries=False, timeout=30
            )
        except urllib3.exceptions.HTTPError:
            return []
        return (reply.json()["nodes"] or {}).get("node", []) if reply.status == 200 else []

    def size(self):
        """The newest node's cores and megabytes."""
        (total,) = (node["totalResource"] for node in self.nodes() if node["id"] == self.node_id)
        return total["vCores"], total["memory"]

    def submit(self, name, tasks, megabytes, command):
        return Application(self, name, tasks, megabytes, command)

    def _start(self, main, *arguments, log, stdout=None):
        command = java(self._classpath, main, *arguments)
        with log.open("ab") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout or output, stderr=output, text=True, cwd=self._folder
            )
        self._processes.append(process)
        return process


class Application:
    """Registered with YARN, and asking for nothing until `go`."""

    def __init__(self, cluster, name, tasks, megabytes, command):
        self._go = Path(tempfile.mkdtemp(), "go")
        log = cluster.log.with_name("applications.log")
        self._process = cluster._start(
            "Application", name, tasks, megabytes, command, self._go, log=log, stdout=subprocess.PIPE
        )
        greeting = self._process.stdout.readline()
        assert greeting.startswith("ready"), log.read_text()[-3000:]
        self.id = greeting.split()[1]

    def go(self):
        self._go.touch()
        return self

    def exit_statuses(self, seconds=120):
        """Each task's, once all have ended."""
        output, _ = self._process.communicate(timeout=seconds)
        return [int(line.split()[1]) for line in output.splitlines()]


_SCHEDULER = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    "yarn.scheduler.capacity.resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
}


def _site(folder, cores, megabytes):
    return {
        "hadoop.http.authentication.simple.anonymous.allowed": "false",
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.resourcemanager.connect.retry-interval.ms": 500,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "yarn.scheduler.minimum-allocation-mb": 64,
        "yarn.scheduler.maximum-allocation-mb": megabytes,
        "yarn.nodemanager.hostname": socket.gethostname(),
        "yarn.nodemanager.resource.cpu-vcores": cores,
        "yarn.nodemanager.resource.memory-mb": megabytes,
        "yarn.nodemanager.local-dirs": "/tmp/yarn-local",
        "yarn.nodemanager.log-dirs": folder / "containers",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.enable": "false",
    }


def _write_settings(file, settings):
    lines = (f"<property><name>{name}</name><value>{value}</value></property>\n" for name, value in settings.items())
    file.write_text(f"<configuration>\n{''.join(lines)}</configuration>\n")
