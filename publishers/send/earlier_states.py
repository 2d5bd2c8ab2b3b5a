"""A publisher's earlier states, to go back to when the site is restored. The older they are, the fewer are kept."""

import os
import shutil
import time
from pathlib import Path

_ALWAYS_KEPT = 4  # the newest


class EarlierStates:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def newest_first(self) -> list[Path]:
        files = (each for each in self._folder.glob("*.json") if each.stem.isdecimal())
        return sorted(files, key=lambda each: int(each.stem), reverse=True)

    def add(self, state_file: Path) -> None:
        """That file is only ever replaced, so a link to it stays as it is now."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        files = self.newest_first()
        now = max([time.time_ns(), *(int(each.stem) + 1 for each in files[:1])])
        try:
            os.link(state_file, self._folder / f"{now}.json")
        except OSError:  # a file system without links
            shutil.copy(state_file, self._folder / f"{now}.json")
        newer = now
        for index, (file, older) in enumerate(zip(files, files[1:], strict=False)):  # noqa: RUF007
            # Going back then repeats at most about twice what the site has lost.
            if index >= _ALWAYS_KEPT and newer - int(older.stem) < now - newer:
                file.unlink()
            else:
                newer = int(file.stem)

    def clear(self) -> None:
        for file in self.newest_first():
            file.unlink()
