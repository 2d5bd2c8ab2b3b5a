"""A line in a log becomes a notification, and one query gets three answers. All of it really happens."""

import time
from collections.abc import Iterable
from urllib.parse import urlsplit

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.protocol.events import Topic
from guacs.protocol.feed import Feed
from guacs.protocol.record import CORE_FIELDS, FIELD, Record
from guacs.protocol.values import DURATION
from guacs.tabular.cells import cell_text
from mgmt_app.demo.grid import (
    COMPANY_B,
    COMPANY_C,
    UNIVERSITY_A,
    OurGridLogs,
    open_institution,
    publish_captures,
    slug,
)
from mgmt_app.demo.local_site import LocalSite
from mgmt_app.demo.stage import Stage

_AS_UNIVERSITY, _AS_ENTERPRISE = slug(UNIVERSITY_A), slug(COMPANY_B)
_XPATH = "//g:JobHistory[g:Status='completed'][3]"


class Tour:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._screen = Console(highlight=False, markup=False)
        self._screen.width = min(self._screen.width, 104) if self._screen.is_terminal else 104

    def play(self) -> None:
        self._screen.print(Text.assemble(("GUACS", "bold"), ": usage accounting across institutions"))
        self._heading(1, "Three institutions each run a service, fed by a publisher from real logs")
        with self._screen.status("Starting them on this machine"):
            opening = [self._stage.begin(self._open, name) for name in (UNIVERSITY_A, COMPANY_B)]
            company_c = open_institution(self._stage, COMPANY_C, {_AS_UNIVERSITY: "University"})
            logs = OurGridLogs.of(company_c)
            logs.write_until(logs.next_failure)
            publisher = logs.follow(self._stage)
            university_a, company_b = (each.result() for each in opening)
            with company_c.client(_AS_UNIVERSITY) as client:
                publisher.wait_for(client.running_jobs, "the publisher to catch up")
        self._show_sites([(university_a, "Globus"), (company_b, "OurGrid"), (company_c, "OurGrid")])
        self._heading(2, "A job fails at Company C, and University A hears of it")
        with company_c.client(_AS_UNIVERSITY) as client, Feed(client, [Topic.FAILED]) as feed:
            self._show_line(logs.next_failure.decode())
            began = time.monotonic()
            logs.append_failure()
            notification = publisher.wait_for(feed.receive, "the notification")[0]
            assert isinstance(notification.value, Record)
            self._show_notification(notification.topic, notification.value, time.monotonic() - began)
        self._heading(3, "One query to University A, and its XACML policies give three answers")
        self._show_answers(university_a)
        self._screen.print(Text("\nNext:", "bold"))
        self._show(Text.assemble(("guacs demo", "cyan"), "                  the console, on this grid"))
        self._show(Text.assemble(("guacs explore FORMAT PATH", "cyan"), "   the console, on your own logs"))

    def _open(self, name: str) -> LocalSite:
        roles = {_AS_UNIVERSITY: "University"} | ({_AS_ENTERPRISE: "Enterprise"} if name == UNIVERSITY_A else {})
        site = open_institution(self._stage, name, roles)
        publish_captures(self._stage, site)
        return site

    def _heading(self, number: int, title: str) -> None:
        self._screen.print(Text.assemble((f"\n{number}. ", "bold cyan"), (title, "bold")), end="\n\n")

    def _show(self, content: Table | Text) -> None:
        self._screen.print(Padding(content, (0, 0, 0, 3), expand=False))

    def _show_sites(self, sites: Iterable[tuple[LocalSite, str]]) -> None:
        table = Table.grid(padding=(0, 3))
        for site, system in sites:
            with site.client(_AS_UNIVERSITY) as client:
                jobs, running = client.summarize(measures=["Jobs"]).groups[0].jobs, len(client.running_jobs())
            state = f"{jobs} jobs finished" if jobs else "followed live"
            table.add_row(
                site.name,
                Text(urlsplit(site.url).netloc, "dim"),
                system,
                state + (f", {running} running" if running else ""),
            )
        self._show(table)

    def _show_line(self, entry: str) -> None:
        line = entry.splitlines()[0]
        stamp, message = line[: line.index(" [")], line[line.index("Grid process") :]
        self._show(Text("OurGrid writes to its logs:"))
        self._show(Text(f"  {stamp} … {message[: message.index(' java.')]} …", "dim"))

    def _show_notification(self, topic: str, record: Record, seconds: float) -> None:
        self._show(Text(f"{seconds * 1000:.0f} ms later, a notification reaches University A:"))
        self._show(Text.assemble("  ", (topic, "bold red"), f"  {record.job_id} on {record.exec_host}"))

    def _show_answers(self, site: LocalSite) -> None:
        self._show(Text(_XPATH, "cyan"))
        table = Table("Field", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        columns = []
        for role, caller in (("University", _AS_UNIVERSITY), ("Enterprise", _AS_ENTERPRISE)):
            with site.client(caller) as client:
                permission, record = client.disclosure().permission(), next(client.query(_XPATH), None)
            if not permission or not isinstance(record, Record):
                raise GuacsError(f"the role {role} was given no record")
            table.add_column(f"As {role}: {len(permission.fields)} fields", no_wrap=True, max_width=self._room)
            columns.append([_cell(record, field.name, permission.fields) for field in CORE_FIELDS])
        for field, *cells in zip(CORE_FIELDS, *columns, strict=True):
            table.add_row(field.name, *cells)
        self._screen.print()
        self._show(table)
        self._screen.print()
        with site.client(None) as stranger:
            try:
                found = len(list(stranger.query(_XPATH)))
            except AccessDenied as refusal:
                return self._show(Text.assemble(("As a stranger: ", "bold"), ("refused", "bold red"), f" ({refusal})"))
        raise GuacsError(f"a stranger was not refused, and got {found} records")

    @property
    def _room(self) -> int:
        return (self._screen.width - 20) // 2


def _cell(record: Record, name: str, disclosed: tuple[str, ...]) -> Text:
    value = record[FIELD[name].position]
    if value is not None:
        return Text(cell_text(value) + (" s" if FIELD[name].kind is DURATION else ""), "green")
    return Text("not in the log", "dim") if name in disclosed else Text("withheld", "yellow")
