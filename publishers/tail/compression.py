"""Opens a compressed log, whichever program rotation used."""

import bz2
import gzip
import lzma
import shutil
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def _only_member(path: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        if len(archive.namelist()) != 1:
            raise zipfile.BadZipFile("a zipped log must hold exactly one file")
        return archive.open(archive.namelist()[0])


def _through(program: str, path: str) -> IO[bytes]:
    """For what Python cannot read. A machine that rotates with the program has it."""
    if not shutil.which(program):
        raise OSError(f"reading it needs the program {program}; install that, or decompress the file")
    spool = tempfile.TemporaryFile(prefix="guacs-")  # noqa: SIM115
    with Path(path).open("rb") as packed:
        result = subprocess.run([program, "-dc"], stdin=packed, stdout=spool, stderr=subprocess.PIPE)
    if result.returncode:
        spool.close()
        raise EOFError(f"{program} cannot read it: {' '.join(result.stderr.decode(errors='replace').split())}")
    spool.seek(0)
    return spool


# By suffix: how such a file begins, and what opens it
_KINDS: dict[str, tuple[bytes, Callable[[str], Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZh", bz2.open),
    ".xz": (b"\xfd7zXZ", lzma.open),
    ".lzma": (b"\x5d\0\0", lzma.open),
    ".zip": (b"PK\x03\x04", _only_member),
    ".zst": (b"\x28\xb5\x2f\xfd", partial(_through, "zstd")),
    ".lz4": (b"\x04\x22\x4d\x18", partial(_through, "lz4")),
    ".lz": (b"LZIP", partial(_through, "lzip")),
    ".lzo": (b"\x89LZO", partial(_through, "lzop")),
    ".z": (b"\x1f\x9d", partial(_through, "gzip")),
}
SUFFIXES = tuple(_KINDS)


def open_compressed(path: str) -> IO[bytes]:
    """The content decides, since logrotate says .gz for any compressor that it does not know."""
    with Path(path).open("rb") as file:
        start = file.read(8)
    by_content = (opener for magic, opener in _KINDS.values() if start.startswith(magic))
    stream: IO[bytes] = next(by_content, _KINDS[Path(path).suffix.lower()][1])(path)
    return stream
