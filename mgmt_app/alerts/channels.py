"""Send an alert to a webhook, or to a command of the site's own. No shell ever reads its text."""

import html
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial

import urllib3

from guacs.protocol.errors import GuacsError, printable
from mgmt_app.alerts.alert import Alert
from mgmt_app.federation.settings import TITLE_WORD, AlertSettings

COLUMNS = ("Kind", "Site", "Subject", "Title", "Evidence")
_SECONDS = 30


def row(alert: Alert) -> tuple[str | None, ...]:
    return alert.kind.value, alert.site, alert.subject, alert.title, alert.evidence


def channels(settings: AlertSettings) -> dict[str, Callable[[Alert], None]]:
    """Each raises GuacsError where the alert may not have arrived."""
    chosen: dict[str, Callable[[Alert], None]] = {}
    if settings.webhook:
        chosen["webhook"] = partial(_post, settings.webhook)
    if settings.command:
        chosen["command"] = partial(_run, settings.command)
    return chosen


def _post(url: str, alert: Alert) -> None:
    # Chat services show `text`, and would take <...> for a link or a mention.
    text = html.escape(f"{alert.title}\n{alert.evidence}", quote=False)
    body = {name: value for name, value in zip(COLUMNS, row(alert), strict=True) if value} | {"text": text}
    try:
        reply = urllib3.request("POST", url, json=body, timeout=_SECONDS, retries=False, redirect=False)
    except urllib3.exceptions.HTTPError as error:
        # The path of a webhook is often its secret, so no message repeats it.
        cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
        raise GuacsError(f"cannot reach the webhook: {cause}") from None
    if not 200 <= reply.status < 300:
        raise GuacsError(f"the webhook answers with HTTP status {reply.status}")


def _run(command: Sequence[str], alert: Alert) -> None:
    title = printable(alert.title)
    variables = {
        f"GUACS_ALERT_{name.upper()}": printable(value or "") for name, value in zip(COLUMNS, row(alert), strict=True)
    }
    try:
        finished = subprocess.run(
            [title if word == TITLE_WORD else word for word in command],
            input=f"{title}\n\n{printable(alert.evidence)}\n".encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | variables,
            timeout=_SECONDS,
        )
    except OSError as error:
        raise GuacsError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GuacsError(f"{command[0]} did not end in {_SECONDS} s") from None
    sys.stderr.write(finished.stdout.decode(errors="replace"))
    if finished.returncode:
        raise GuacsError(f"{command[0]} ended with status {finished.returncode}")
