"""One caller's request. Every operation takes a Call: it is the way to the gate, and it writes the audit entry."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from guacs.access.callers.caller import Caller, Credentials
from guacs.access.callers.tokens import without_tokens
from guacs.operations.context import Context
from guacs.protocol.errors import AccessDenied, counted
from guacs.protocol.selection import Selection
from guacs.protocol.view import Action, View
from guacs.query.evaluate import record_predicate
from guacs.store.plans.scope import Scope

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

# With no role, not even Default
_UNIDENTIFIED = Caller("unknown", roles=())


class Call:
    """The interface says what was asked. The operations note in `records` and `fields` what they let out."""

    operation = "request"
    asked = ""  # in the request's own words
    routine = False  # audited only if it is refused, or if records leave

    def __init__(self, context: Context, credentials: Credentials) -> None:
        self.context = context
        self.caller = _UNIDENTIFIED
        self.records = 0
        self.fields: Iterable[str] = ()
        self._credentials = credentials
        self._began = time.perf_counter()

    def identify(self, username: str | None = None, password: str | None = None) -> None:
        """By the connection's credentials, and by those that the message itself carries."""
        self.caller = self.context.gate.identify(replace(self._credentials, username=username, password=password))
        if self.caller.rejection:
            raise AccessDenied(self.caller.rejection)

    @property
    def is_known(self) -> bool:
        return self.caller is not _UNIDENTIFIED and not self.caller.is_anonymous

    def refuse_unrecognised(self) -> None:
        """So that someone whose token has expired does not take what the public sees for their own answer."""
        if shown := self.caller.unrecognised:
            raise AccessDenied(f"{shown} was not recognised; ask the site's administrator for new credentials")

    def view(self, action: Action, name: str) -> View:
        return self.context.gate.view(self.caller, action, name)

    def require(self, action: Action, name: str) -> View:
        return self.context.gate.require(self.caller, action, name)

    def scope(self, view: View, selection: Selection) -> Scope:
        predicates = (record_predicate(selection.where, view),) if selection.where else ()
        return Scope.of(view, selection, self.context.database, self.context.site.zone, predicates)

    def counting(self, items: Iterable[Item]) -> Iterator[Item]:
        """Each counts as it leaves, so a reply that is cut short counts what had left."""
        for item in items:
            self.records += 1
            yield item

    def answering(self) -> None:
        """The reply's first bytes are ready."""
        self.context.metrics.latency.labels(self.operation).observe(time.perf_counter() - self._began)

    def refuse(self, kind: str, cause: str) -> None:
        self.context.metrics.refusals.labels(kind).inc()
        self.records, self.fields = 0, ()
        self.finish(cause)

    def finish(self, refusal: str | None = None) -> None:
        """Log and audit what happened."""
        is_routine = self.routine and not refusal and not self.records
        logger.log(
            logging.DEBUG if is_routine else logging.INFO,
            "%s from %s: %s, %.0f ms, %s",
            self.caller.name,
            self._credentials.address,
            self.operation,
            (time.perf_counter() - self._began) * 1000,
            f"refused: {without_tokens(refusal)}" if refusal else counted(self.records, "record"),
        )
        if self.caller is not _UNIDENTIFIED and not is_routine:
            self.context.gate.audit.record(
                self.caller, self.operation, self.asked, refusal=refusal, records=self.records, fields=self.fields
            )
