"""Run a command as if nothing stood around it: the same terminal, files, signals and exit status."""

import errno
import os
import resource
import shutil
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
    signal.SIGCONT,
    signal.SIGWINCH,
}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_FROM_THE_KERNEL = 0x80  # SI_KERNEL
_CANNOT_RUN, _NOT_FOUND = 126, 127  # as in a shell
_KB, _BLOCK_BYTES = 1024, 512


class Ending(NamedTuple):
    """`status` is the exit code, or minus the signal. The rest is the kernel's account of what was waited for."""

    status: int
    time: float
    seconds: float
    cpu: float | None = None
    resident: int | None = None
    disk: int | None = None


class Child:
    """Start it before any thread, so that all of them inherit the blocked signals."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.started, self._began = time.time(), time.monotonic()
        self.pid: int | None = None

        def spawn(command: Sequence[str]) -> int:
            return os.posix_spawnp(command[0], [*command], environment, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON)

        try:
            try:
                self.pid = spawn(arguments)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                self.pid = spawn(["/bin/sh", shutil.which(arguments[0]) or arguments[0], *arguments[1:]])
        except OSError as error:
            print(f"guacs run: {arguments[0]}: {error.strerror}", file=sys.stderr)
            self._failure = _NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_RUN
        self._own_resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def wait(self) -> Ending:
        if self.pid is None:
            return Ending(self._failure, self.started, 0)
        while True:
            pid, status, usage = os.wait4(self.pid, os.WNOHANG)
            if pid:
                break
            sent = signal.sigwaitinfo(_AWAITED)
            if sent.si_signo in _PASSED_ON and not self._has_it_already(sent):
                os.kill(self.pid, sent.si_signo)
        # The kernel starts a child's peak at its parent's, so a smaller one is not known.
        resident = usage.ru_maxrss * _KB if usage.ru_maxrss > self._own_resident else None
        cpu, disk = usage.ru_utime + usage.ru_stime, (usage.ru_inblock + usage.ru_oublock) * _BLOCK_BYTES
        return Ending(os.waitstatus_to_exitcode(status), time.time(), self.seconds, cpu, resident, disk)

    def _has_it_already(self, sent: signal.struct_siginfo) -> bool:
        """A terminal signals the whole process group, except that a hang-up goes to the session's leader alone."""
        if sent.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid():
            return False
        return sent.si_code == _FROM_THE_KERNEL or sent.si_pid == self.pid


def end_like(status: int) -> NoReturn:
    """At once, whatever other threads are waiting for."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)
