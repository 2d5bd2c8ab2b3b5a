"""Pipes and polled programs, whose output is read from a temporary file like any other log."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from publishers.formats.programs import CommandFailed
from publishers.log import STANDARD_INPUT
from publishers.tail.finding import Found

_COMMAND_SECONDS = 600


@contextmanager
def spooled_pipe(path: Path, inputs: tuple[str, ...]) -> Iterator[Found]:
    with tempfile.NamedTemporaryFile(prefix="guacs-") as spool:
        if path == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, spool)
        else:
            with path.open("rb") as pipe:
                shutil.copyfileobj(pipe, spool)
        yield _found(spool, "standard input" if path == STANDARD_INPUT else str(path), inputs)


@contextmanager
def spooled_command(arguments: Sequence[str], name: str, inputs: tuple[str, ...]) -> Iterator[Found]:
    with tempfile.NamedTemporaryFile(prefix="guacs-") as spool:
        try:
            result = subprocess.run(
                arguments, stdin=subprocess.DEVNULL, stdout=spool, stderr=subprocess.PIPE, timeout=_COMMAND_SECONDS
            )
        except OSError as error:
            raise CommandFailed(f"cannot run {shlex.quote(arguments[0])}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"{name} gave no answer in {_COMMAND_SECONDS} seconds") from None
        if result.returncode:
            complaint = " ".join(result.stderr.decode(errors="replace").split())[:500]
            raise CommandFailed(f"{name} failed with exit status {result.returncode}: {complaint}")
        yield _found(spool, name, inputs)


def _found(spool: IO[bytes], name: str, inputs: tuple[str, ...]) -> Found:
    spool.flush()
    found = Found.at(spool.name, os.fstat(spool.fileno()), inputs, named=True)
    found.name, found.once = name, True
    return found
