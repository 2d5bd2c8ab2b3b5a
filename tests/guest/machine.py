"""A running guest. QEMU emulates it in software, so its kernel, memory and control groups are not this machine's."""

import base64
import json
import socket
import subprocess
import time

from tests.guest.image import DISKS, make_disk
from tests.support.site import wait_for

HOST = "10.0.2.2"  # QEMU's name, inside the guest, for the loopback of the box that it runs in
DATA_DISK = "/dev/vdc"
_NETWORK = """\
modprobe virtio_net
ip addr add 10.0.2.15/24 dev eth0
ip link set eth0 up
printf '127.0.0.1 localhost\\n10.0.2.15 %s %s\\n' "$(hostname)" "$(hostname | cut -d . -f 1)" > /etc/hosts
"""


class Guest:
    """Two cores, under the host name of its box. Nothing that it writes outlasts it.

    The box's `ports` lead to the guest's. `disk_rate` gives it an empty DATA_DISK that reads that many bytes a second.
    """

    def __init__(self, folder, megabytes, ports=(), disk_rate=None):
        self._folder = folder
        folder.mkdir()
        kernel = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 systemd.hostname={socket.gethostname()}"
        forwards = "".join(f",hostfwd=tcp:127.0.1.1:{port}-:{port}" for port in ports)
        self._command = [
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-accel", "tcg,thread=multi", "-smp", "2", "-m", str(megabytes)),
            *("-cpu", "max"),  # DuckDB's wheel dies on the default, which has no AVX
            *("-kernel", DISKS / "vmlinuz", "-initrd", DISKS / "initrd.img", "-append", f"{kernel} mitigations=off"),
            *("-drive", f"file={DISKS}/debian.img,format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={DISKS}/product.img,format=raw,if=virtio,readonly=on"),
            *("-nic", f"user,model=virtio-net-pci{forwards}"),
            *("-serial", f"file:{folder}/console.log", "-device", "virtio-rng-pci", "-device", "virtio-serial-pci"),
            *("-chardev", f"socket,id=agent,path={folder}/agent,server=on,wait=off"),
            *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        ]
        if disk_rate:
            make_disk(folder / "data.img", "2G")
            throttled = f"file={folder}/data.img,format=raw,if=virtio,throttling.bps-read={disk_rate}"
            self._command += ["-drive", throttled]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            wait_for(lambda: self._socket.connect_ex(str(self._folder / "agent")) == 0, what="QEMU to start")
            self._socket.settimeout(300)
            self._replies = self._socket.makefile("rb")
            self.run(f"systemctl is-system-running --wait\n{_NETWORK}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def run(self, script, seconds=300, text=""):
        """The output of a script that root runs in bash, with `text` as its input. A failure raises."""
        status, output = self.attempt(script, seconds, text)
        assert status == 0, f"{script}\nended with status {status}:\n{output[-3000:]}"
        return output

    def attempt(self, script, seconds=300, text=""):
        """Its exit status and its output, with its errors too if it failed."""
        given = {"input-data": base64.b64encode(text.encode()).decode(), "capture-output": True}
        started = self._ask("guest-exec", path="/bin/bash", arg=["-e", "-o", "pipefail", "-c", script], **given)
        deadline, pause = time.monotonic() + seconds, 0.05
        while not (state := self._ask("guest-exec-status", **started))["exited"]:
            assert time.monotonic() < deadline, f"{script}\ndid not end within {seconds} s"
            time.sleep(pause := min(1.5 * pause, 1))
        status = state.get("exitcode", -state.get("signal", 0))
        streams = ("out-data", "err-data") if status else ("out-data",)
        return status, "".join(base64.b64decode(state.get(each, "")).decode(errors="replace") for each in streams)

    def write(self, path, text, mode="644"):
        self.run(f"install -D -m {mode} /dev/stdin {path}", text=text)

    def wait_until(self, script, seconds=300):
        """The output of a script, once it succeeds."""
        deadline = time.monotonic() + seconds
        while (result := self.attempt(script))[0]:
            journal = "journalctl --no-pager | grep -v qemu-ga | tail -n 40"
            assert time.monotonic() < deadline, f"gave up waiting for: {script}\n{result[1]}\n{self.run(journal)}"
            time.sleep(2)
        return result[1]

    def _ask(self, command, **arguments):
        self._socket.sendall(json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n")
        reply = json.loads(self._replies.readline())
        assert "return" in reply, reply
        return reply["return"]
