"""A publisher's folder: its positions and its format's state in one atomic file, and the rejects beside them."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from guacs.protocol.errors import GuacsError
from guacs.protocol.wire.unknown import known_keys
from guacs.runtime.state_files import make_private, private, replace_text, sole_use, state_home
from publishers.log import Log
from publishers.send.earlier_states import EarlierStates
from publishers.send.state_shape import damaged_part
from publishers.tail.parsing import Rejection

_VERSION = 1


def default_folder(log: Log, url: str) -> Path:
    """One for each thing that is published, so that no publisher skips what another has sent elsewhere."""
    identity = json.dumps([url, log.source, sorted(str(path.absolute()) for path in log.paths)])
    return state_home() / f"{log.format_name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


class StateFolder:
    def __init__(self, folder: Path, format_name: str) -> None:
        self._folder = folder
        self._format_name = format_name
        self._file = folder / "state.json"
        self.rejects_file = folder / "rejected.log"
        self._earlier = EarlierStates(folder / "earlier")
        self._checkpoint = ""
        self._kept: set[int] | None = None

    def locked(self) -> AbstractContextManager[None]:
        refusal = f"another publisher is using {self._folder}; stop it, or give this one its own --state"
        return sole_use(self._folder / "lock", refusal, self._file, self.rejects_file)

    def load(self) -> dict[str, Any]:
        if self._file.exists():
            return self._read(self._file)
        self._earlier.clear()
        return {}

    def saved_at(self) -> int:
        return int(self._file.stat().st_mtime)

    def earlier(self) -> Iterator[dict[str, Any]]:
        """Earlier states, newest first. Asking for the next discards the last."""
        for file in self._earlier.newest_first():
            with suppress(GuacsError):
                yield self._read(file)
            file.unlink()

    def save(self, serialized: str, checkpoint: str) -> None:
        """`serialized` is a JSON object. All that it counts as sent was at the site by that checkpoint."""
        heading = json.dumps({"version": _VERSION, "format": self._format_name, "checkpoint": checkpoint})
        replace_text(self._file, f"{heading[:-1]}, {serialized[1:]}")
        if checkpoint and checkpoint != self._checkpoint:
            self._earlier.add(self._file)
        self._checkpoint = checkpoint

    def _read(self, file: Path) -> dict[str, Any]:
        remedy = "remove it to send the logs again from their start, which is harmless"
        try:
            saved: dict[str, Any] = json.loads(file.read_bytes())
            _check_version(file, saved)
            format_name = saved["format"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise GuacsError(f"{file} is damaged; {remedy}") from None
        except OSError as error:
            raise GuacsError(f"cannot read {file}: {error.strerror}") from None
        if format_name != self._format_name:
            raise GuacsError(f"{self._folder} belongs to a {format_name} publisher; give this one its own --state")
        if part := damaged_part(saved):
            raise GuacsError(f'{file} is damaged in "{part}"; {remedy}')
        return saved

    def keep(self, rejections: Sequence[Rejection]) -> None:
        """On disk before this returns, since the position is about to pass them. Each is kept once."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._kept is None:
            make_private(self.rejects_file)
            self._kept = {_identity(each) for each in self.rejections(strict=False)}
        with open(self.rejects_file, "ab+", opener=private) as file:
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                file.write(b"\n")
            for rejection in rejections:
                if _identity(rejection) not in self._kept:
                    self._kept.add(_identity(rejection))
                    file.write(_line(rejection).encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())

    def rejections(self, *, strict: bool = True) -> Iterator[Rejection]:
        if not self.rejects_file.exists():
            return
        with self.rejects_file.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                try:
                    kept = json.loads(line)
                    _check_version(self.rejects_file, kept)
                    yield Rejection(**known_keys(Rejection, kept))
                except (ValueError, TypeError, KeyError) as error:
                    if strict and line.strip():
                        raise GuacsError(f"{self.rejects_file}:{number}: mend or remove this line: {error}") from None

    def keep_only(self, rejections: Sequence[Rejection]) -> None:
        if rejections:
            replace_text(self.rejects_file, "".join(map(_line, rejections)))
        else:
            self.rejects_file.unlink(missing_ok=True)


def _check_version(file: Path, content: dict[str, Any]) -> None:
    if content["version"] > _VERSION:
        raise GuacsError(f"{file} was written by a newer release of GUACS; upgrade this one")


def _identity(rejection: Rejection) -> int:
    """Without the file's name, which rotation changes."""
    return hash((rejection.line, str(rejection.item)))


def _line(rejection: Rejection) -> str:
    return json.dumps({**asdict(rejection), "version": _VERSION}, ensure_ascii=False, default=str) + "\n"
