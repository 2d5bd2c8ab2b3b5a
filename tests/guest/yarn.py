"""YARN with its NodeManager in a guest, and all else in the box around it."""

import shlex
import time

from tests.guest.machine import HOST
from tests.peers.yarn.peer import NODE_MANAGER, Cluster, java
from tests.support.site import wait_for

NODE_MANAGER_PORT = 8041
_SETTINGS = {
    "yarn.nodemanager.address": f"${{yarn.nodemanager.hostname}}:{NODE_MANAGER_PORT}",
    "yarn.nodemanager.log-dirs": "/tmp/yarn-logs",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 1000,  # YARN's own, since each costs the guest dearly
    # Emulated, these would take more of a task's time than the task does.
    "yarn.nodemanager.container-monitor.enabled": "false",
    "yarn.nodemanager.container-metrics.enable": "false",
    "yarn.nodemanager.resource-monitor.interval-ms": 0,
    "yarn.nodemanager.log-container-debug-info.enabled": "false",
}


class GuestCluster(Cluster):
    def __init__(self, folder, guest, megabytes):
        super().__init__(folder, 2, megabytes, _SETTINGS)
        self._guest = guest

    def start_node_manager(self):
        for name, ours, its in (("yarn-site.xml", "127.0.0.1", HOST), ("log4j.properties", "=INFO", "=WARN")):
            self._guest.write(f"/etc/yarn/{name}", (self._folder / name).read_text().replace(ours, its))
        command = shlex.join(java("/etc/yarn:/opt/guacs/yarn/*", NODE_MANAGER))
        self._guest.run(f"systemd-run --unit nodemanager {command}")
        self.node_id = wait_for(lambda: time.sleep(2) or self.nodes(), 600, "the NodeManager to join")[0]["id"]
