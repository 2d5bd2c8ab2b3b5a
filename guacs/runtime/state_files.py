"""The small files in which a command keeps what it knows between runs."""

import fcntl
import glob
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guacs.protocol.errors import GuacsError

_ABANDONED_SECONDS = 600


def state_home() -> Path:
    # Unlike Path.home(), this does not raise for a job whose user is unknown on the node.
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "guacs")  # noqa: PTH111


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read, whatever the umask and the folder allow."""
    return os.open(path, flags, 0o600)


def replace_text(path: Path, text: str, *, shared: bool = False) -> None:
    """In one step: a reader, or a crash, finds either the old text or the new. Unless `shared`, it is private."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "x", encoding="utf-8", errors="backslashreplace", opener=None if shared else private) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_private(path: Path) -> None:
    """For a file that an earlier release or an editor left open to all."""
    with suppress(FileNotFoundError, PermissionError):  # only its owner can
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def remove_drafts(folder: Path, pattern: str = "*", *, min_age: float = _ABANDONED_SECONDS) -> None:
    """Those that a kill left, of the files that match. A young one may be another process's work in hand."""
    for draft in folder.glob(f"{pattern}.[0-9]*.new"):
        with suppress(FileNotFoundError, PermissionError):
            if not min_age or time.time() - draft.stat().st_mtime > min_age:
                draft.unlink()


@contextmanager
def sole_use(lock_file: Path, refusal: str, *files: Path) -> Iterator[None]:
    """Lock the files, which are then private and have no stray drafts."""
    lock_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(lock_file, "w", opener=private) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GuacsError(refusal) from None
        for file in (lock_file, *files):
            make_private(file)
            remove_drafts(file.parent, glob.escape(file.name), min_age=0)
        yield
