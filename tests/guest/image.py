"""The disks of a guest: Debian 12 with systemd, and this checkout installed as an operator would install it."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.peers.yarn import peer
from tests.support.needs import CHECKOUT

_PROGRAMS = {"qemu-system-x86_64": "qemu-system-x86", "mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs", "mvn": "maven"}
_PACKAGES = (
    *("linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "qemu-guest-agent", "iproute2", "procps"),
    *("python3", "tzdata", "default-jre-headless", "munge", "slurm-client", "slurmctld", "slurmd"),
)
_SET_UP = (
    "mkdir /opt/guacs",
    "echo /dev/vdb /opt/guacs ext4 ro > /etc/fstab",
    "ln -s /opt/guacs/bin/guacs /usr/local/bin/guacs",
    "systemctl --quiet disable munge slurmctld slurmd",
    "systemctl --quiet mask timers.target getty.target",
)
DISKS = Path("/tmp", f"guacs-guest-{hashlib.sha256(repr((_PACKAGES, _SET_UP)).encode()).hexdigest()[:12]}")


def lacking():
    """Why no guest can run here, or None."""
    if os.geteuid() != 0:
        return "a guest needs root, to build its disk and to run in private namespaces"
    missing = [package for program, package in _PROGRAMS.items() if not shutil.which(program)]
    return f"a guest needs Debian's {', '.join(missing)}" if missing else None


def build():
    """Debian's disk is made once, from the package registry, and the product's each time."""
    DISKS.mkdir(exist_ok=True)
    if not (DISKS / "debian.img").exists():
        _make_debian(DISKS)
    _make_product(DISKS / "product.img")
    return DISKS


def _make_debian(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root, image = Path(scratch, "root"), Path(scratch, "debian.img")
        packages = f"--include={','.join(_PACKAGES)}"
        hooks = (f"--chrooted-customize-hook={command}" for command in _SET_UP)
        _run("mmdebstrap", "--quiet", "--variant=apt", packages, *hooks, "bookworm", root)
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(root / name, folder)
        make_disk(image, "3G", root)
        image.rename(folder / "debian.img")


def _make_product(image):
    """The guest's /opt/guacs: a virtual environment for Debian's Python, and YARN's jars."""
    uv = CHECKOUT / ".tools" / "bin" / "uv"
    with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
        root, source = Path(scratch, "guacs"), Path(scratch, "source")
        # A copy, since a build leaves files beside the source that a later build would pack again.
        shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "build", "tests", "*.egg-info"))
        _run(uv, "venv", "--quiet", "--relocatable", "--python", "/usr/bin/python3", root)
        options = ("--frozen", "--no-dev", "--no-editable", "--compile-bytecode", "--link-mode", "copy")
        _run("env", f"UV_PROJECT_ENVIRONMENT={root}", uv, "sync", "--quiet", "--project", source, *options)
        shutil.copytree(peer.build(), root / "yarn")
        _run("chmod", "-R", "a+rX", root)
        image.unlink(missing_ok=True)
        make_disk(image, "1G", root)


def make_disk(image, size, root=None):
    _run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", *(["-d", root] if root else []), image, size)


def _run(*command):
    subprocess.run([str(each) for each in command], check=True, stdout=sys.stderr)
