"""YARN with its NodeManager in a guest, and all else in the box around it."""

import shlex

from tests.guest.machine import HOST
from tests.peers.yarn.peer import NODE_MANAGER, Cluster, java
from tests.support.site import wait_for

NODE_MANAGER_PORT = 8041
_SETTINGS = {
    "yarn.nodemanager.address": f"${{yarn.nodemanager.hostname}}:{NODE_MANAGER_PORT}",
    "yarn.nodemanager.log-dirs": "/tmp/yarn-logs",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 1000,  # YARN's own, since each costs the guest dearly
    "yarn.scheduler.minimum-allocation-mb": 32,
}


class GuestCluster(Cluster):
    def __init__(self, folder, guest, megabytes):
        super().__init__(folder, 2, megabytes, _SETTINGS)
        self._guest = guest

    def start_node_manager(self):
        for name in ("yarn-site.xml", "log4j.properties"):
            self._guest.write(f"/etc/yarn/{name}", (self._folder / name).read_text().replace("127.0.0.1", HOST))
        command = shlex.join(java("/etc/yarn:/opt/guacs/yarn/*", NODE_MANAGER))
        self._guest.run(f"systemd-run --unit nodemanager -p StandardOutput=file:/var/log/nodemanager.log {command}")
        self._guest.wait_until("grep 'Registered with ResourceManager' /var/log/nodemanager.log", 900)
        self.node_id = wait_for(self.nodes)[0]["id"]
