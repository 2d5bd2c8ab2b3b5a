"""The small files in which a command keeps what it knows between runs."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from guacs.protocol.errors import GuacsError


def state_home() -> Path:
    # Unlike Path.home(), this does not raise for a job whose user is unknown on the node.
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "guacs")  # noqa: PTH111


def replace_text(path: Path, text: str) -> None:
    """In one step: a reader, or a crash, finds either the old text or the new."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def sole_use(lock_file: Path, refusal: str) -> Iterator[None]:
    lock_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock_file.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GuacsError(refusal) from None
        yield
