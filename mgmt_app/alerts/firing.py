"""Fire each alert once: on standard output, and by each channel of the federation file."""

import sys
import textwrap
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from threading import Event, Thread

import click

from guacs.protocol.errors import GuacsError, ServiceUnavailable, printable
from guacs.protocol.events import Topic
from guacs.protocol.feed import Feed
from guacs.runtime.signals import uninterrupted
from guacs.tabular.output import write_rows
from guacs.tabular.record_csv import rows_csv
from mgmt_app.alerts.alert import Alert
from mgmt_app.alerts.channels import COLUMNS, channels, row
from mgmt_app.alerts.fired import FiredAlerts
from mgmt_app.alerts.monitor import Monitor
from mgmt_app.federation.sites import Federation, Member

_PRINTED = "output"
_SECONDS_BETWEEN_CHECKS = 1


def print_header(to: str) -> None:
    if to == "csv":
        write_rows(COLUMNS, [], to)


def print_alert(alert: Alert, to: str) -> None:
    if to == "table":
        evidence = textwrap.fill(printable(alert.evidence), 100) if sys.stdout.isatty() else printable(alert.evidence)
        click.echo(f"{click.style(printable(alert.title), bold=True)}\n{textwrap.indent(evidence, '    ')}")
    elif to == "csv":
        _, line = rows_csv(COLUMNS, [row(alert)])
        click.echo(line, nl=False)
    else:
        write_rows(COLUMNS, [row(alert)], to)


class Notifier:
    def __init__(self, federation: Federation, fired_alerts: FiredAlerts, to: str) -> None:
        self._federation, self._fired_alerts, self._to = federation, fired_alerts, to
        self._monitor = Monitor(federation)
        self._channels = channels(federation.settings.alerts)
        self._said: set[str] = set()
        self.new = self.earlier = 0

    def fire(self) -> bool:
        """Check once. False where a site could not be asked or an alert could not be sent."""
        checked = self._monitor.check()
        fresh = [alert for alert in checked.value if not self._fired_alerts.has_sent(alert, _PRINTED)]
        self.new, self.earlier = len(fresh), len(checked.value) - len(fresh)
        for alert in fresh:
            with uninterrupted():
                print_alert(alert, self._to)
                self._fired_alerts.note_sent(alert, _PRINTED)
        unsent = list(self._send(checked.value))
        self._fired_alerts.forget_cleared(checked, datetime.now(UTC))
        self._say_once([*(gap.message for gap in checked.gaps), *unsent])
        return not unsent and not checked.missing_sites

    def follow(self, interval: float) -> None:
        """Check at that interval, and as soon as a job fails."""
        with _failures(self._federation) as failed:
            while True:
                began = time.monotonic()
                failed.clear()
                self.fire()
                # A storm of failures must not keep the sites busy with our questions.
                time.sleep(min(interval, max(_SECONDS_BETWEEN_CHECKS, 2 * (time.monotonic() - began))))
                failed.wait(began + interval - time.monotonic())

    def _send(self, alerts: list[Alert]) -> Iterator[str]:
        for name, send in self._channels.items():
            try:
                for alert in alerts:
                    if not self._fired_alerts.has_sent(alert, name):
                        with uninterrupted():
                            send(alert)
                            self._fired_alerts.note_sent(alert, name)
            except GuacsError as error:
                yield f"Alerts wait for the next check: {error}."

    def _say_once(self, troubles: Iterable[str]) -> None:
        current = dict.fromkeys(troubles)
        for trouble in current:
            if trouble not in self._said:
                click.echo(printable(trouble), err=True)
        self._said = set(current)


@contextmanager
def _failures(federation: Federation) -> Iterator[Event]:
    failed, stopping = Event(), Event()

    def listen(member: Member) -> None:
        feed, is_open = Feed(member.client, [Topic.FAILED]), False
        # A site that will not notify us is still checked at each interval.
        with suppress(GuacsError):
            while not stopping.is_set():
                try:
                    # A job may have failed after the first check and before the subscription.
                    if feed.receive(0.5) or not is_open:
                        failed.set()
                    is_open = True
                except ServiceUnavailable:
                    stopping.wait(5)
        feed.close()

    threads = [Thread(target=listen, args=[member], daemon=True) for member in federation.members.values()]
    for thread in threads:
        thread.start()
    try:
        yield failed
    finally:
        stopping.set()
        for thread in threads:
            thread.join(2)
