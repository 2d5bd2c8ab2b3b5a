"""A site's own metrics: lines of a name and a number, from a command or a file."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from guacs.protocol.errors import GuacsError, InvalidValue, quoted
from guacs.protocol.samples import Sample, check_metric, parse_value
from publishers.agent.meters.ticks import Tick

_STALE_SECONDS = 600
_COMMAND_SECONDS = 30


@dataclass(frozen=True)
class OwnMeter:
    """`origin` is a file, or a command for the shell."""

    host: str
    origin: Path | str
    warn: Callable[[str], None]

    def read(self, tick: Tick) -> list[Sample]:
        output = _file(self.origin) if isinstance(self.origin, Path) else _output(self.origin)
        samples = []
        for number, line in enumerate(output.decode("utf-8-sig", "replace").splitlines(), 1):
            if not (words := line.partition("#")[0].split()):
                continue
            try:
                if len(words) != 2:
                    raise InvalidValue(f'{quoted(line)} is not a name and a number, such as "gpu.0 87.5"')
                name, text = words
                samples.append(Sample(self.host, tick.time, check_metric(name), parse_value(name, text), tick.interval))
            except InvalidValue as error:
                self.warn(f"{self.origin}:{number}: {error}; line skipped")
        return samples


def _file(path: Path) -> bytes:
    if time.time() - path.stat().st_mtime > _STALE_SECONDS:
        raise GuacsError(f"{path} has not changed for {_STALE_SECONDS // 60} minutes, so its values are not sent")
    return path.read_bytes()


def _output(command: str) -> bytes:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, shell=True, process_group=0, **streams) as process:  # type: ignore[call-overload]
        try:
            output, complaint = process.communicate(timeout=_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise GuacsError(f"{quoted(command)} gave no answer in {_COMMAND_SECONDS} seconds") from None
    if process.returncode:
        cause = quoted(complaint.decode(errors="replace").strip())
        raise GuacsError(f"{quoted(command)} failed with exit status {process.returncode}: {cause}")
    return bytes(output)
