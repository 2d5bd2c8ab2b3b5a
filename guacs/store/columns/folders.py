"""Where the embedded copies lie. Each service process has a private folder, and holds a lock on it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

COPIES = "columns"  # in the site's folder


class Folder:
    def __init__(self, path: Path) -> None:
        """Raises OSError if another process holds it."""
        self.path = path
        self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.release()
            raise

    @classmethod
    def new(cls, site_folder: Path) -> "Folder":
        parent = (site_folder / COPIES).absolute()
        parent.mkdir(mode=0o700, exist_ok=True)
        return cls(Path(tempfile.mkdtemp(prefix="", dir=parent)))

    def release(self) -> None:
        os.close(self._lock)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.release()


def unused(site_folder: Path) -> Iterator[Folder]:
    """Those that no process holds, each now held by this one."""
    for path in sorted((site_folder / COPIES).absolute().glob("*/")):
        with suppress(OSError):
            folder = Folder(path)
            yield folder


def remove_all(site_folder: Path) -> None:
    """A running service notices, and builds its copy again."""
    for path in (site_folder / COPIES).glob("*/"):
        # Its owner may add a file while the folder is being emptied.
        while path.exists():
            with suppress(FileNotFoundError):
                shutil.rmtree(path, onerror=_unless_changed)


def _unless_changed(_function: object, _path: str, details: tuple[object, BaseException, object]) -> None:
    if isinstance(details[1], PermissionError):
        raise details[1]
