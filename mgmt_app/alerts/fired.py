"""Which alerts have fired, kept in a file so that each fires once however often the command starts."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self

from guacs.protocol.errors import GuacsError
from guacs.protocol.wire.unknown import known_keys
from guacs.runtime.state_files import replace_text, sole_use, state_home
from mgmt_app.alerts.alert import Alert
from mgmt_app.federation.answers import Answer
from mgmt_app.federation.sites import Federation

_VERSION = 1
# A trouble that comes and goes is one trouble.
_SECONDS_CLEAR_TO_FORGET = 6 * 3600


@dataclass
class _Entry:
    identity: list[str]
    url: str
    sent_by: list[str] = field(default_factory=list)
    clear_since: float | None = None


def default_path(federation: Federation) -> Path:
    urls = " ".join(sorted(member.entry.url for member in federation.members.values()))
    return state_home() / "alerts" / f"{hashlib.sha256(urls.encode()).hexdigest()[:16]}.json"


class FiredAlerts:
    """Held by one process at a time. A site is known by its URL, since its name may not be known while it is down."""

    def __init__(self, path: Path, federation: Federation) -> None:
        self._path = path
        self._urls = {name: member.entry.url for name, member in federation.members.items()}
        self._entries: dict[tuple[str, ...], _Entry] = {}

    def __enter__(self) -> Self:
        refusal = f"another `guacs alerts` is using {self._path}; --all lists alerts without it"
        with ExitStack() as stack:
            stack.enter_context(sole_use(self._path.with_name(f"{self._path.name}.lock"), refusal, self._path))
            self._entries = {(entry.url, *entry.identity): entry for entry in self._read()}
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def has_sent(self, alert: Alert, channel: str) -> bool:
        entry = self._entries.get(self._key(alert))
        return entry is not None and channel in entry.sent_by

    def note_sent(self, alert: Alert, channel: str) -> None:
        key = self._key(alert)
        url, *identity = key
        self._entries.setdefault(key, _Entry(identity, url)).sent_by.append(channel)
        self._save()

    def forget_cleared(self, checked: Answer[list[Alert]], now: datetime) -> None:
        """An alert is not clear merely because its site could not be asked."""
        holding = set(map(self._key, checked.value))
        answered = {url for name, url in self._urls.items() if name not in checked.missing_sites}
        for key, entry in list(self._entries.items()):
            if key in holding:
                entry.clear_since = None
            elif entry.url in answered or not checked.missing_sites:
                entry.clear_since = entry.clear_since or now.timestamp()
                if now.timestamp() - entry.clear_since >= _SECONDS_CLEAR_TO_FORGET:
                    del self._entries[key]
        self._save()

    def _key(self, alert: Alert) -> tuple[str, ...]:
        return self._urls.get(alert.site or "", ""), alert.kind, alert.subject, alert.episode

    def _read(self) -> list[_Entry]:
        try:
            document = json.loads(self._path.read_bytes())
            if document["version"] > _VERSION:
                raise GuacsError(f"{self._path} was written by a newer release of GUACS; upgrade this one")
            return [_Entry(**known_keys(_Entry, entry)) for entry in document["fired"]]
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError):
            raise GuacsError(
                f"{self._path} is not a record of fired alerts; move it, or choose another --state"
            ) from None

    def _save(self) -> None:
        replace_text(self._path, json.dumps({"version": _VERSION, "fired": list(map(asdict, self._entries.values()))}))
