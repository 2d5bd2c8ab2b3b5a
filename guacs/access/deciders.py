"""Where decisions come from, and how long one holds: the site's own policy files, or a remote decision point."""

import time
from collections.abc import Sequence
from pathlib import Path

from authz import names
from authz.context import Decision, Result
from authz.engine import Engine
from authz.errors import PolicyError
from authz.model import Designator, walk
from authz.remote import RemoteDecisionPoint
from authz.watch import WatchedPolicies
from guacs.access.callers.caller import Caller
from guacs.access.checks import refuse_faults
from guacs.access.grants import Ask, request_for
from guacs.access.settings import AccessSettings
from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.runtime.token_files import read_token

_REMOTE_SECONDS = 1
_NO_ANSWER = "no decision from "  # how the client's own Indeterminate begins


class Undecided(AccessDenied):
    """The decision point could not be asked. Access is refused for now, but policy has not said no."""


class Embedded:
    def __init__(self, folder: Path) -> None:
        self._looked_at: tuple[Engine | None, bool] = (None, False)
        try:
            self._policies = WatchedPolicies(folder, combine=names.DENY_OVERRIDES, check=refuse_faults)
        except PolicyError as error:
            raise GuacsError(f"the policies are refused:\n{error}") from None

    def epoch(self) -> object:
        """Decisions hold for as long as this stays the same."""
        snapshot = self._policies.current()
        engine, reads_clock = self._looked_at
        if engine is not snapshot.engine:
            nodes = (node for document in snapshot.engine.documents for node in walk(document))
            reads_clock = any(isinstance(node, Designator) and node.category == names.ENVIRONMENT for node in nodes)
            self._looked_at = (snapshot.engine, reads_clock)
        return snapshot.generation, reads_clock and int(time.time())

    def decide(self, caller: Caller, asks: Sequence[Ask]) -> Sequence[Result]:
        return self._policies.decide_all([request_for(caller, ask) for ask in asks])

    def close(self) -> None:
        """Files are never held open."""


class Remote:
    def __init__(self, url: str, token_file: Path, ca: Path | None) -> None:
        try:
            token = read_token(token_file, "decision_point_token_file")
            if ca and not ca.is_file():
                raise ValueError(f"decision_point_ca: there is no file {ca}")
            self._point = RemoteDecisionPoint(url, token=token, ca=ca)
        except (OSError, ValueError) as error:
            raise GuacsError(f"[access] in guacs.toml: {error}") from None
        self._silent_until = 0.0

    def epoch(self) -> object:
        return time.monotonic() // _REMOTE_SECONDS, self._silent_until

    def decide(self, caller: Caller, asks: Sequence[Ask]) -> Sequence[Result]:
        """Nobody has checked the remote files, so each question is also put for no caller at all.

        A Permit for that means permissions that have lost their role, and would apply to everybody.
        """
        if time.monotonic() >= self._silent_until:
            results = self._point.decide_all([request_for(who, ask) for who in (caller, None) for ask in asks])
            if not any(each.message.startswith(_NO_ANSWER) for each in results):
                unowned = Result(Decision.INDETERMINATE, names.PROCESSING_ERROR, "a policy permits this to everybody")
                pairs = zip(results[: len(asks)], results[len(asks) :], strict=True)
                return [unowned if nobody.decision is Decision.PERMIT else own for own, nobody in pairs]
            self._silent_until = time.monotonic() + _REMOTE_SECONDS  # so that requests do not queue up on time-outs
        raise Undecided("the site's decision point gives no answer, so nothing is allowed for now; try again later")

    def close(self) -> None:
        self._point.close()


def decider_for(policies: Path, settings: AccessSettings) -> Embedded | Remote:
    if settings.decision_point and settings.decision_point_token_file:
        return Remote(settings.decision_point, settings.decision_point_token_file, settings.decision_point_ca)
    return Embedded(policies)
