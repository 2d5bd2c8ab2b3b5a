"""Each unit of examples/systemd under a real systemd: started as its comment says, killed, and stopped."""

import re
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path

from guacs.protocol.capacity import NodeCapacity
from tests.guest.machine import HOST
from tests.guest.node import NAME, UNITS, eventually
from tests.peers.yarn.peer import Cluster
from tests.support.cluster import recent
from tests.support.records import ended

GIB = 1 << 30
PUBLISHERS = """
version = 1
state = "/var/lib/guacs-publisher"

[[log]]
name = "cluster"
format = "slurm"
paths = ["/var/log/slurm"]
source = "cluster.example.org"
"""


def is_private(node, folder):
    return node.guest.attempt(f"runuser -u alice -- ls {folder}")[0] != 0


def test_every_unit_has_a_test_here_and_passes_systemds_own_check(node):
    for unit in UNITS.iterdir():
        assert f'"{unit.name}"' in Path(__file__).read_text()
        node.guest.write(f"/root/units/{unit.name}", unit.read_text())
    assert node.guest.run("systemd-analyze verify /root/units/* 2>&1") == ""


def test_the_service_keeps_what_it_acknowledged_through_a_kill(node):
    node.client("Publisher").publish([ended("before-the-kill")])
    node.kill("guacs.service")
    node.wait_for_service()
    assert "before-the-kill" in [each.job_id for each in node.client().records()]
    assert node.client().summarize(["Source"]).groups
    assert is_private(node, "/var/lib/guacs")
    node.stop("guacs.service")
    node.guest.run("systemctl start guacs")
    node.wait_for_service()


def test_the_publisher_reads_logs_that_its_user_may_not_and_misses_no_job_in_a_kill(node):
    def published():
        return [each.job_name for each in node.client().records() if (each.job_name or "").startswith("logged")]

    assert node.guest.attempt("runuser -u guacs -- cat /var/log/slurm/jobcomp.log")[0]
    node.submit("logged-before", "true")
    node.guest.write("/etc/guacs/publishers.toml", PUBLISHERS)
    node.install(unit := "guacs-publisher.service", "Publisher")
    eventually(published)
    node.submit("logged-live", "true")
    eventually(lambda: len(published()) == 2)
    node.submit("logged-meanwhile", "sleep 3")
    node.kill(unit)
    eventually(lambda: len(published()) >= 3)
    assert sorted(published()) == ["logged-before", "logged-live", "logged-meanwhile"]

    inside = f"nsenter --mount --target {node.shown(unit, 'MainPID')}"
    assert "Read-only file system" in node.guest.attempt(f"{inside} touch /var/log/slurm/jobcomp.log")[1]
    assert is_private(node, "/var/lib/guacs-publisher")
    node.stop(unit)


def test_the_agent_sees_another_users_variables_and_disk_and_goes_on_after_a_kill(node):
    def samples(metric):
        return recent(node.client(), NAME, metric).get(metric, [])

    # Outside Slurm's groups, so only its environment names the job.
    writer = "while :; do dd if=/dev/zero of=/home/bob/out bs=1M count=1 conv=fsync status=none; sleep 1; done"
    node.guest.run(f"systemd-run --unit writer --uid bob --setenv PBS_JOBID=7.pbs sh -c '{writer}'")
    node.announce("7.pbs")
    node.install(unit := "guacs-agent.service", "Publisher", GUACS_HOST=NAME)
    eventually(lambda: any(point.mean > 100_000 for point in node.own_use("7.pbs", "job_disk_write")))
    node.kill(unit)
    restarted = float(node.guest.run("date +%s"))
    eventually(lambda: samples("cpu")[-1].last > restarted)
    assert is_private(node, "/var/lib/guacs-agent")
    node.stop(unit)
    node.guest.run("systemctl stop writer")


def test_the_loop_for_yarn_leaves_no_node_cut_when_it_is_killed_or_stopped(node, tmp_path):
    unit = "guacs-capacity.service"
    with Cluster(tmp_path / "yarn", 2, 4096, {"hadoop.http.authentication.simple.anonymous.allowed": "true"}) as yarn:

        def cut():
            node.client("Publisher").publish_capacity(NodeCapacity(socket.gethostname(), 1, 2 * GIB))
            return yarn.size() == (1, 2048)

        node.install(unit, "Capacity", RESOURCE_MANAGER=f"http://{HOST}:8088")
        eventually(cut)
        node.guest.run(f"systemctl kill --kill-whom=main --signal=KILL {unit}")
        eventually(lambda: yarn.size() == (2, 4096))
        eventually(cut)
        node.stop(unit)
        assert yarn.size() == (2, 4096)


def test_the_loop_changed_for_slurm_as_its_comment_says_withholds_a_core_until_it_stops(node):
    def for_slurm(text):
        return re.sub(r"yarn \$.*/var/lib/guacs-capacity", "slurm", text).replace("\nUser=guacs", "\nUser=slurm")

    node.install(unit := "guacs-capacity.service", "Capacity", for_slurm)
    node.client("Publisher").publish_capacity(NodeCapacity(NAME, 1, 8 * GIB))
    node.guest.wait_until("scontrol show reservation | grep guacs-capacity")
    node.stop(unit)
    assert "guacs-capacity" not in node.guest.run("scontrol show reservation")


def test_slurms_user_gets_the_limits_and_they_stay_fresh_after_a_kill(node):
    limits, unit = "/var/lib/guacs-quota/limits", "guacs-quota.service"
    today = datetime.now(UTC).date()
    period = f"--since {today - timedelta(2)} --until {today + timedelta(30)}"
    node.client("Publisher").publish([ended(project, project_name=project) for project in ("optics", "virology")])
    node.admin(f"bank grant optics --core-hours 500 {period}")
    node.install(unit, "Operator")
    node.guest.wait_until(f"runuser -u slurm -- grep optics {limits}")
    node.kill(unit)
    node.admin(f"bank grant virology --core-hours 700 {period}")
    node.guest.wait_until(f"runuser -u slurm -- grep virology {limits}")
    assert is_private(node, "/var/lib/guacs-quota")
    node.stop(unit)


def test_the_timer_is_set_and_its_export_is_left_for_apels_sender_to_take(node):
    queue, now = "/var/spool/apel/outgoing", datetime.now(UTC)
    node.guest.run(f"useradd --system apel; install -d -o guacs -g apel -m 2770 {queue}")
    times = {"start_time": now - timedelta(hours=2), "end_time": now - timedelta(hours=1)}
    node.client("Publisher").publish([ended("for-apel", cluster="grid", cpu_time=3000, **times)])
    node.admin("cluster set grid --hepscore 12.5")
    node.guest.write("/etc/systemd/system/guacs-apel.timer", (UNITS / "guacs-apel.timer").read_text())
    first = f"{now - timedelta(40):%Y-%m}"
    node.install("guacs-apel.service", "Operator", SITE_NAME="EXAMPLE", FIRST_MONTH=first, OPTIONS="--cluster grid")
    assert "01:" in node.shown("guacs-apel.timer", "NextElapseUSecRealtime")
    node.guest.run(f"systemctl start {node.shown('guacs-apel.timer', 'Unit')} || journalctl -u guacs-apel --no-pager")
    taken = node.guest.run(f"cd /; runuser -u apel -- find {queue} -type f -exec cat {{}} ';' -delete")
    assert "Site: EXAMPLE" in taken and "CpuDuration: 3000" in taken
