"""A shared node in miniature. Inside a box, the only outside load is what a test starts."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.rig import run_in_box
from tests.support.site import GUACS, wait_for

OUT = Path("/mnt")
MIB = 1 << 20
# Were the service and the loop on another machine, as is usual, the collector would not see them either.
_ELSEWHERE = "guacs (serve|capacity)|java .* Application "


def run_python_in_box(out, *arguments, share=(), seconds=280):
    out.mkdir(parents=True, exist_ok=True)
    (out / "arguments").write_text("".join(f"{each}\n" for each in arguments))
    run_in_box("capacity.sh", out, share=share, seconds=seconds)


def two_cpus():
    return sorted(os.sched_getaffinity(0))[:2]


def pinned(cpus, *command):
    return ["taskset", "--cpu-list", ",".join(map(str, cpus)), *map(str, command)]


class Running:
    """A command for the length of a `with`. Its output goes to a file."""

    def __init__(self, command, log, environment=None):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [str(each) for each in command], env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.terminate()
        self.process.wait(60)
        if failure:
            print(f"{self._log.name}:\n{self.output()[-1200:]}")

    def output(self):
        return self._log.read_text()

    def wait_to_say(self, words, times=1):
        def said():
            assert self.process.poll() is None, self.output()
            return self.output().count(words) >= times

        wait_for(said, what=repr(words))


def agent(site, interval, *options):
    command = [*GUACS, "agent", "--capacity", "--interval", interval, "--scheduler-process", _ELSEWHERE, *options]
    return Running(pinned(two_cpus(), *command), OUT / "agent.log", site.environment("Publisher"))


def loop(site, *arguments, log=OUT / "capacity.log"):
    return Running([*GUACS, "capacity", *arguments], log, site.environment("Capacity"))


def busy_core(cpus=None):
    return Running(pinned(cpus or two_cpus(), "sh", "-c", "while :; do :; done"), OUT / "load.log")


def holding(megabytes):
    """A command that fills that much memory, says so, and sleeps."""
    return [
        sys.executable,
        "-c",
        f"import time; held = b'x' * ({megabytes} << 20); print('full', flush=True); time.sleep(600)",
    ]


@contextlib.contextmanager
def held_memory(megabytes):
    with Running(holding(megabytes), OUT / "memory.log") as holder:
        holder.wait_to_say("full")
        yield


def stays(condition, seconds):
    """That something does not happen can only be seen by waiting."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition()
        time.sleep(0.2)


class Tasks:
    """Work that a scheduler starts, counted by the work itself. Each task runs until it is told to end."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()
        folder.chmod(0o777)
        self.command = f"touch {folder}/$$; while [ -e {folder}/$$ -a ! -e {folder}.over ]; do sleep 0.2; done"

    def running(self):
        return {int(file.name) for file in self._folder.iterdir()}

    def are_alive(self, tasks):
        return all(Path(f"/proc/{pid}").exists() for pid in tasks)

    def expect(self, count):
        """That many start, and no more, though more are waiting."""
        wait_for(lambda: len(self.running()) >= count, what=f"{count} tasks to start")
        stays(lambda: len(self.running()) == count, 2.5)

    def end_those_running(self):
        for pid in self.running():
            (self._folder / str(pid)).unlink()

    def end_all(self):
        self._folder.with_suffix(".over").touch()
