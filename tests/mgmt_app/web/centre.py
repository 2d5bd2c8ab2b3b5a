"""A made-up centre whose figures can be worked out by hand, and its pages as a program reads them."""

from datetime import UTC, datetime, timedelta

import lxml.html

from guacs.protocol.events import Event
from tests.support.records import COMPLETE
from tests.support.site import guacs

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
ODD_QOS = 'it\'s "odd"'
SMALL_PROJECTS = 45
_PROJECTS = """Project,Unit,Leads
climate,Science/Earth,ana
optics,Science/Physics,
corpus,Arts,
granted,Science,ana
"""


def run(job_id, start, hours, cores, user, project, *, wait=600, busy=0.75, **fields):
    start = datetime.fromisoformat(f"{start}T00:00Z") if isinstance(start, str) else start
    times = {"start_time": start, "end_time": start + timedelta(hours=hours), "wall_time": hours * 3600.0}
    times["submit_time"] = times["eligible_time"] = start - timedelta(seconds=wait)
    use = {"processors": cores, "cpu_time": busy * cores * hours * 3600, "energy": hours * cores * 36_000, "gpus": 0}
    names = {"job_id": str(job_id), "user_name": user, "grid_id": f"{user}@example.org", "project_name": project}
    return Event.ended(COMPLETE._replace(**times | use | names | {"charge": None} | fields))


def fill(site):
    """Ten cores, at 0.50 EUR an hour. In 2024 they ran 600 core-hours in March and 1,500 in April."""
    runs = [
        run("old", "2023-01-01", 10, 2, "ana", "climate"),
        run("m1", "2024-03-01", 100, 4, "ana", "climate", wait=1200),
        run("m2", "2024-03-10", 100, 2, "bob", "corpus", wait=1200),
        run("a1", "2024-04-01", 100, 8, "ana", "climate", wait=7200, queue="long"),
        run("a2", "2024-04-10", 100, 2, "bob", "climate", busy=0.25, status="failed", qos=ODD_QOS),
        run("a3", "2024-04-15", 100, 4, "eve", "optics"),
        run("a4", "2024-04-20", 100, 1, "bob", "corpus", energy=None),
        *(
            run(f"s{number}", "2023-06-01", number, 1, "sam", f"small{number}")
            for number in range(1, SMALL_PROJECTS + 1)
        ),
        *(run(f"g{days}", TODAY - timedelta(days=days), 10, 10, "bob", "granted") for days in (9, 5, 3)),
    ]
    site.client().publish(runs)
    (site.folder / "projects.csv").write_text(_PROJECTS)
    term = (f"--since={TODAY - timedelta(days=10):%F}", f"--until={TODAY + timedelta(days=90):%F}")
    for command in (
        ("project", "import", site.folder / "projects.csv"),
        ("cluster", "set", "alpha", "--cores=10"),
        ("bank", "grant", "granted", "--core-hours=1000", *term),
        ("bank", "close", "2024-04", "--yes"),
    ):
        guacs(*command, "--site", site.folder)


class Document:
    def __init__(self, response):
        assert response.status == 200, response.data
        self.root = lxml.html.fromstring(response.data.decode())
        self.text = words(self.root)

    def tile(self, name):
        """Its lines."""
        [tile] = self.root.xpath("//dl/div[dt=$name]", name=name)
        return [words(next(iter(each.xpath(".//summary")), each)) for each in tile.xpath("dd")]

    def table(self, name):
        """Its rows by their first cell, each by column."""
        [table] = self.root.xpath(
            "//div[@aria-label=$name]/table | //section[h2=$name]/div/table[not(../@role)]", name=name
        )
        head, *body = ([words(cell) for cell in row] for row in table.iter("tr"))
        return {row[0]: dict(zip(head, row, strict=False)) for row in body}

    def column(self, table, name):
        return {key: row[name] for key, row in self.table(table).items()}

    def links(self, table):
        """Each link's address, by its row's name and its own text."""
        rows = self.root.xpath("//div[@aria-label=$name]//tbody/tr", name=table)
        return {(words(row[0]), words(link)): link.get("href") for row in rows for link in row.iter("a")}


def words(element):
    return " ".join(element.text_content().split())
