"""A guest as a small site: a real Slurm on version 2 control groups, and GUACS under the shipped units."""

import re
import time
from datetime import UTC, datetime, timedelta

from guacs.protocol.client import Client
from guacs.protocol.correlation import Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection
from tests.support.needs import CHECKOUT
from tests.support.records import event
from tests.support.rig import RIGS
from tests.support.site import wait_for

UNITS = CHECKOUT / "examples" / "systemd"
NAME = "node01"
PORT = 8080
_SLURM = """
source /root/slurm-cluster.sh
prepare_host
sed -i '/^ProctrackType=/d; /^TaskPlugin=/d; /^JobAcctGather/d; s/PerSocket=8/PerSocket=2/' /etc/slurm/slurm.conf
sed -i 's/Default=YES/& OverSubscribe=FORCE:4/' /etc/slurm/slurm.conf
printf '%s\\n' ProctrackType=proctrack/cgroup TaskPlugin=task/cgroup >> /etc/slurm/slurm.conf
printf '%s\\n' CgroupPlugin=cgroup/v2 ConstrainRAMSpace=yes > /etc/slurm/cgroup.conf
chmod 700 /var/log/slurm
systemctl start slurmctld slurmd
"""
_PROXY = "/lib/systemd/systemd-socket-proxyd"


def eventually(condition):
    """Emulated, Python is some 25 times slower, so the guest is asked seldom and given long."""
    return wait_for(lambda: condition() or time.sleep(2), 300, condition)


class Node:
    def __init__(self, guest):
        self.guest = guest
        self._tokens = {}
        guest.write("/root/slurm-cluster.sh", (RIGS / "slurm-cluster.sh").read_text())
        guest.run(_SLURM)
        self.install("guacs.service")
        guest.run(f"systemd-run --socket-property=ListenStream=10.0.2.15:{PORT} {_PROXY} 127.0.0.1:{PORT}")
        self.wait_for_service()
        guest.wait_until("sinfo --noheader --format=%t | grep -x idle")

    def install(self, unit, role=None, edit=lambda text: text, **variables):
        """Do as the comment at the unit's head says: fill in its environment file, and run the commands there."""
        text = edit((UNITS / unit).read_text())
        self.guest.write(f"/etc/systemd/system/{unit}", text)
        if role:
            variables = {"GUACS_URL": f"http://127.0.0.1:{PORT}/guacs", "GUACS_TOKEN": self.token(role), **variables}
            lines = "".join(f"{name}={value}\n" for name, value in variables.items())
            self.guest.write(re.search(r"^EnvironmentFile=-?(.*)", text, re.MULTILINE)[1], lines, mode="600")
        commands = re.findall(r"^#   (.*)", text.partition("enable --now")[0], re.MULTILINE)[:-1]
        start = re.search(r"^#   (systemctl enable --now .*)", text, re.MULTILINE)[1]
        self.guest.run("\n".join(["cd /", "systemctl daemon-reload", *commands, start]))

    def admin(self, command):
        return self.guest.run(f"cd /; runuser -u guacs -- guacs {command} --site /var/lib/guacs").strip()

    def token(self, role):
        if role not in self._tokens:
            self._tokens[role] = self.admin(f"caller add {role.lower()} --role {role}")
        return self._tokens[role]

    def client(self, role="Administrator"):
        return Client(f"http://127.0.1.1:{PORT}/guacs", self.token(role))

    def wait_for_service(self):
        self.guest.wait_until(f": > /dev/tcp/127.0.0.1/{PORT}")

    def shown(self, unit, name):
        return self.guest.run(f"systemctl show --value --property {name} {unit}").strip()

    def kill(self, unit):
        """SIGKILL its process, and wait for systemd to start another."""
        pid = self.shown(unit, "MainPID")
        assert pid != "0", self.guest.run(f"journalctl --no-pager -u {unit}")
        self.guest.run(f"systemctl kill --kill-whom=main --signal=KILL {unit}")
        self.guest.wait_until(f"systemctl show --value --property MainPID {unit} | grep -vx -e 0 -e {pid}")

    def stop(self, unit):
        """It must end by itself, with no error."""
        self.guest.run(f"systemctl stop {unit}")
        assert self.shown(unit, "Result") == "success", self.guest.run(f"journalctl --no-pager -u {unit}")

    def announce(self, *jobs):
        """Tell the service that these jobs run here, as a publisher would."""
        started = {"exec_host": NAME, "start_time": datetime.now(UTC) - timedelta(seconds=5)}
        self.client("Publisher").publish(event("JobStarted", job, **started) for job in jobs)

    def own_use(self, job, metric):
        """The agent's samples of a job that was announced."""
        [allocation] = Monitoring(self.client()).correlate(Filters(selection=Selection(job=job), points=4000))
        series = (each for node in allocation.nodes for each in node.series if each.metric == metric)
        return [point for each in series for point in each.points]

    def submit(self, name, script, user="alice", options=""):
        command = f"runuser -u {user} -- sbatch --parsable --chdir /home/{user} --job-name {name} {options}"
        return self.guest.run(command, text=f"#!/bin/bash\n{script}\n").strip()
