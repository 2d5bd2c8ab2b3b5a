"""Bring the file of limits up to date. A limit that cannot be checked keeps its last figures, and their age."""

import pwd
import time
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

from guacs.protocol.errors import GuacsError
from mgmt_app.enforcement.limits import UNKNOWN_ROOM, Limit, grant_limits
from mgmt_app.enforcement.limits_file import Line, read_lines, write_lines
from mgmt_app.federation.sites import Federation
from mgmt_app.quotas import QuotaStatus, logins_of, quota_statuses

_GRANTS = "grants"
_ANYONE = ""
_NEVER = 0
_MOST_ROOM = Decimal(10**18)  # Lua reads no "Infinity"


class Sync:
    """One round. `doubts` say which limits could not be checked, and `notes` what the others leave out."""

    def __init__(self, federation: Federation, path: Path, when_away: str, grace: int) -> None:
        self._federation, self._now = federation, int(time.time())
        self.doubts: list[str] = []
        self.notes: list[str] = []
        earlier = read_lines(path)
        self._is_first, self._earlier = earlier is None, defaultdict[str, list[Line]](list)
        for line in earlier or ():
            self._earlier[line.origin].append(line)
        self.lines = [*self._grants(), *(line for each in quota_statuses(federation) for line in self._quota(each))]
        write_lines(path, self.lines, when_away, grace)

    def _grants(self) -> list[Line]:
        answer = grant_limits(self._federation)
        self.notes += [gap.message for gap in answer.gaps if not gap.loses_site]
        lines = [self._line(_GRANTS, _ANYONE, limit) for limit in answer.value]
        return self._earlier[_GRANTS] if answer.missing_sites and not self._is_first else lines

    def _quota(self, status: QuotaStatus) -> list[Line]:
        origin, limit = sha256(repr(status.quota).encode()).hexdigest()[:16], Limit.of_quota(status)
        earlier = self._earlier[origin]
        self.notes += [gap.message for gap in status.notes]
        try:
            uids = list(self._uids(status)) or [line.uid for line in earlier if line.uid]
        except GuacsError as error:
            # It could be anyone's.
            unsure = Limit("the personal quotas", limit.project, limit.measure, UNKNOWN_ROOM, "", f"{error}.")
            lines = [self._line(origin, _ANYONE, unsure)]
            return earlier or lines
        lines = [self._line(origin, uid, limit) for uid in uids]
        if not limit.doubt or limit.room <= 0:
            return lines
        return [line for line in earlier if int(line.checked) != _NEVER] or lines

    def _uids(self, status: QuotaStatus) -> Iterator[str]:
        """Looked up here, since the user directory may be across the network too."""
        quota = status.quota
        if not quota.user and not quota.grid_id:
            yield _ANYONE
        for login in logins_of(self._federation, quota):
            try:
                yield str(pwd.getpwnam(login).pw_uid)
            except (KeyError, ValueError):
                self.notes.append(f"This machine has no login {login}, for the quota of {quota.holder}.")

    def _line(self, origin: str, uid: str, limit: Limit) -> Line:
        if limit.doubt:
            self.doubts.append(f"Cannot check {limit.name}. {limit.doubt}")
        # A limit that is spent even by part of the usage is known to be spent.
        checked = _NEVER if limit.doubt and limit.room > 0 else self._now
        room = f"{min(limit.room, _MOST_ROOM):f}"
        return Line(origin, uid, limit.project or _ANYONE, limit.measure, room, str(checked), limit.name, limit.state)
