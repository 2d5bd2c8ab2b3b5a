"""Two histories that differ only outside a caller's view give that caller the same replies and notifications.

What each caller may see is stated here again, apart from the policies and from View, so that the test trusts neither.
"""

import re
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random
from types import SimpleNamespace
from xml.sax.saxutils import escape

import pytest
from lxml import etree

from guacs.access.callers.caller import Credentials
from guacs.operations import usage
from guacs.operations.call import Call
from guacs.operations.context import Context
from guacs.protocol.errors import GuacsError
from guacs.protocol.events import Event, Topic
from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES, with_parts
from guacs.protocol.record import FIELD, Record
from guacs.protocol.selection import Selection
from guacs.protocol.wire.namespaces import XPATH_DIALECT
from guacs.protocol.wire.selection import selection_xml
from guacs.protocol.wire.subscriber import Subscriber
from guacs.site import Site as Folder
from tests.guacs.access.editing import NINE, add_role
from tests.support.api import Api
from tests.support.histories import random_record
from tests.support.records import at, ended, event
from tests.support.site import Site, guacs
from tests.support.store import store

MASKED = {"JobId", "EndTime", "Status", "UserName", "WallTime", "Processors", "Queue"}
OWN = {"JobId", "EndTime", "Status", "GridId", "UserName", "ExecHost", "Memory", "Source", "ProjectName"}
PLANNER = set(FIELD) - {"Cluster", "EligibleTime", "RequestedTime", "UserName", "CpuTime"}
ROLES = {
    "Planner": ["--fields", ",".join(PLANNER), "--rows", "Queue equals short"],
    "Nine": ["--fields", ",".join(NINE)],
    "Own": ["--fields", ",".join(OWN), "--rows", "GridId starts-with /O=B/", "--rows", "GridId ends-with @b.example"],
    "Masked": ["--fields", ",".join(MASKED), "--pseudonyms", "UserName", "--rows", "Queue equals long"],
}
# Each caller's roles, which between them hide fields, rows and names, alone and mixed
CALLERS = [("Nine",), ("Masked",), ("Own", "Masked", "Researcher")]
# Open runs count up to the clock, so the service is asked only for the other measures.
FINISHED = [name for name in MEASURES if not any(MEASURES[part].running for part in with_parts([name]))]
DAY = 24 * 60
NOW = 75 * DAY  # after every run of `histories`
SITE_SQL = """
    UPDATE site SET secret = 'abcd', resource_id = 'urn:example:twin';
    INSERT INTO projects (name, unit) VALUES ('virology', 'Science/Biology'), ('physics', 'Science/Physics');
    INSERT INTO installations (cluster, since, cores, gpus, hepscore, pue, carbon) VALUES
        ('alpha', '', 64, 4, '10', '1.5', '200'), ('cluster', '', 100, 2, '11', '1.2', '90'),
        ('grid', '', 8, 1, '12', '1.1', '30'), ('grid', '2026-03-15', 16, 3, '13', '1.1', '40');
"""
LITERALS = ["'alice'", "'bob'", "'long'", "'n1'", "'grid'", "'physics'", "'/O=A/CN=Alice'", "'failed'", "0", "4", "300"]
# These differ between any two sites: the clock, and the random part of an encrypted cursor.
ACCIDENTS = re.compile(r' (updated|LastUpdated)="[^"]*"|<g:Cursor>[^<]*|<muws2:CurrentTime[^<]*')


def visible_fields(roles, record):
    grid_id = record.grid_id or ""
    grants = {
        "Nine": NINE,
        "Planner": PLANNER if record.queue == "short" else set(),
        "Own": OWN if grid_id.startswith("/O=B/") or grid_id.endswith("@b.example") else set(),
        "Masked": MASKED if record.queue == "long" else set(),
        "Researcher": set(FIELD) if record.user_name == "alice" else set(),
    }
    return set().union(*(grants[role] for role in roles))


def twin(random, roles, record):
    """A run with the same visible values, and all else drawn again."""
    shown = visible_fields(roles, record)
    kept = {FIELD[name].attribute: record[FIELD[name].position] for name in shown}
    while True:
        other = random_record(random, record.job_id)._replace(**kept)
        if visible_fields(roles, other) == shown and (other.start_time or other.end_time) <= other.end_time:
            return other


def histories(random, roles):
    """Two lists of events with runs, corrections and running jobs. Hidden runs come and go at will."""
    left, right = [], []
    for number in range(120):
        record = random_record(random, number)
        shown = visible_fields(roles, record)
        for events, run in ((left, record), (right, twin(random, roles, record))):
            if not shown and random.random() < 0.5:
                continue
            if number % 8 == 0:
                start = run.start_time or record.end_time if "StartTime" in shown else at(random.randrange(99))
                events.append(Event(Topic.STARTED, run._replace(start_time=start, end_time=None, status=None)))
                continue
            events.append(Event.ended(run))
            if "Disk" not in shown and random.random() < 0.3:
                events.append(Event.ended(run._replace(disk=random.randrange(99))))
    return left, right


def random_predicate(random):
    field, literal = f"g:{random.choice(list(FIELD))}", random.choice(LITERALS)
    return random.choice(
        [
            *(f"{field} {operator} {literal}" for operator in ("=", "!=", ">")),
            f"not({field})",
            f"starts-with({field}, {literal})",
            f"* = {literal}",
            f"contains(., {literal})",
            f"count(*) > {random.randrange(4, 20)}",
            f"*[local-name() = '{field[2:]}']",
            f"position() = last() - {random.randrange(3)}",
        ]
    )


def random_request(random):
    field, records = f"g:{random.choice(list(FIELD))}", f"//g:JobHistory[{random_predicate(random)}]"
    filters = {"user": "bob", "queue": "short", "host": "n1", "source": "grid", "project": "physics", "since": at(0)}
    chosen = dict(random.sample(sorted((filters | {"where": random_predicate(random)}).items()), random.randrange(2)))
    selection = selection_xml(Selection(**chosen))
    keys = "".join(f"<g:GroupBy>{key}</g:GroupBy>" for key in random.sample(list(KEYS), random.randrange(3)))
    keys += "".join(f"<g:Measure>{name}</g:Measure>" for name in random.sample(FINISHED, random.randrange(6)))
    keys += f"<g:CountAt>{random.choice(['run', 'end'])}</g:CountAt><g:Total>true</g:Total>"
    xpath = random.choice([records, f"count({records})", f"sum({records}/{field})", f"string({records}/*[3])"])
    query = f'<rp:QueryExpression Dialect="{XPATH_DIALECT}">{escape(xpath)}</rp:QueryExpression>'
    return random.choice(
        [
            *[f"<rp:QueryResourceProperties>{query}</rp:QueryResourceProperties>"] * 2,
            f"<g:SummarizeUsage>{selection}{keys}</g:SummarizeUsage>",
            f"<g:FindJobs>{selection}<g:Offset>{random.randrange(4)}</g:Offset><g:Limit>5</g:Limit></g:FindJobs>",
        ]
    )


def reply(client, request):
    try:
        return ACCIDENTS.sub("", etree.tostring(client.connection.call(request), encoding="unicode"))
    except GuacsError as error:
        return f"{type(error).__name__}: {error}"


@pytest.fixture
def sites(tmp_path):
    """Two with one secret, so that equal names give equal pseudonyms."""
    made = [Site(tmp_path / name) for name in ("left", "right")]
    for site in made:
        for role, options in ROLES.items():
            topics = [topic for topic in Topic if (role, topic) != ("Planner", Topic.CURRENT_STATUS)]
            add_role(site, role, "--subscribe", ",".join(topics), *options)
        with closing(sqlite3.connect(site.folder / "guacs.db")) as database:
            database.executescript(SITE_SQL)
    return made


@pytest.fixture
def pair(sites):
    with ExitStack() as stack:
        yield [stack.enter_context(site) for site in sites]


def observed(site, roles, events, filters, requests):
    """All that the caller gets: the messages of each subscription, and the reply to each request."""
    client = site.client(token=site.add_caller("partner", "--role", ",".join(roles), "--user", "alice"))
    subscriber, pull_points, seen = Subscriber(client.connection), {}, {}
    for where in filters:
        pull_point = subscriber.create_pull_point()
        try:
            subscriber.subscribe(pull_point, [], where, 600)
            pull_points[where] = pull_point
        except GuacsError as error:
            seen["messages", where] = str(error)
    site.client("Publisher").publish(events)
    for where, pull_point in pull_points.items():
        messages = subscriber.get_messages(pull_point, {})
        seen["messages", where] = [(m.topic, m.value, m.old, m.sequence, m.after_gap) for m in messages]
    return seen | {request: reply(client, request) for request in requests}


@pytest.mark.slow
@pytest.mark.parametrize("roles", CALLERS, ids="+".join)
def test_what_is_outside_the_view_changes_no_reply_and_no_notification(pair, roles):
    random = Random("+".join(roles))
    filters = [None, *sorted({random_predicate(random) for _ in range(12)})]
    requests = [random_request(random) for _ in range(100)]
    requests += ["<g:GetRunningJobs/>", "<rp:GetResourcePropertyDocument/>", "<g:SummarizeUsage/>"]
    requests += [f"<g:GetChanges><g:Limit>{limit}</g:Limit></g:GetChanges>" for limit in (3, 1000)]

    left, right = (
        observed(site, roles, events, filters, requests)
        for site, events in zip(pair, histories(random, roles), strict=True)
    )

    for asked in left:
        assert left[asked] == right[asked], asked
    # The comparison means something only if the histories differ, and the caller got both data and refusals.
    assert len({reply(site.client("Operator"), "<g:SummarizeUsage/>") for site in pair}) == 2
    assert len(left["messages", None]) > 10
    assert sum("<g:JobId>" in left[request] for request in requests) > 12
    assert any(left[request].startswith(("AccessDenied", "ServiceFault")) for request in requests)


def random_route(random):
    filters = {"user": "bob", "queue": "short", "host": "n1", "source": "grid", "unit": "Science", "since": "2026-03"}
    filters |= {"cluster": "alpha", "where": random_predicate(random)}
    chosen = dict(random.sample(sorted(filters.items()), random.randrange(2)))
    route = random.choice(["/jobs", "/jobs.csv", "/jobs.parquet", "/usage", "/usage.csv"])
    if route.startswith("/jobs"):
        return route, chosen | {"limit": random.choice([3, 999]), "newest-first": random.random() < 0.5}
    chosen |= {"by": random.sample(list(KEYS), random.randrange(3)), "total": "", "top": random.choice([2, 999])}
    return route, chosen | {"show": random.sample(FINISHED, 4), "count-at": random.choice(["run", "end"])}


@pytest.mark.slow
@pytest.mark.parametrize("roles", CALLERS, ids="+".join)
def test_what_is_outside_the_view_changes_no_byte_from_the_http_api(pair, roles):
    random = Random("+".join(roles))
    asked = [random_route(random) for _ in range(70)]
    asked += [(route, {}) for route in ("/running", "/changes", "/disclosure", "/balances", "/statements/2026-03")]
    # The clock, and a cursor's random bytes, but not its length
    accidents = re.compile(rb'(?<="Updated": ")[^"]*|gAAAAA[^"]*')
    seen = []
    for site, events in zip(pair, histories(random, roles), strict=True):
        Api(site, "Publisher").publish(events)
        api = Api(site, token=site.add_caller("partner", "--role", ",".join(roles), "--user", "alice"))
        replies = [api.request(route, parameters) for route, parameters in asked]
        told = [
            (each.status, {**each.headers, "date": ""}, accidents.sub(lambda found: b"-" * len(found[0]), each.data))
            for each in replies
        ]
        seen.append([*told, list(api.pages(limit=7))])

    for question, left, right in zip([*asked, "pages"], *seen, strict=True):
        assert left == right, question
    assert len({Api(site, "Operator").request("/jobs.parquet").data for site in pair}) == 2
    answered = {route for (route, _), reply in zip(asked, replies, strict=True) if reply.status == 200}
    assert answered >= {"/jobs", "/jobs.csv", "/jobs.parquet", "/usage", "/usage.csv", "/running", "/changes"}
    assert {400, 403} & {each.status for each in replies[:70]}
    assert len(seen[0][-1]) > 2


@pytest.mark.slow
def test_a_balance_tells_nothing_beyond_the_grants_fields_and_rows(tmp_path):
    needed = "JobId,ProjectName,StartTime,EndTime,WallTime,Processors"
    roles = {
        "Narrow": ["--fields", "JobId,EndTime,ProjectName,StartTime,WallTime"],
        "Masked": ["--fields", needed, "--pseudonyms", "ProjectName"],
        "Own": ["--fields", "*", "--rows", "UserName equals alice"],
        "Both": ["--fields", "*", "--rows", "UserName equals alice", "--rows", "ProjectName equals physics"],
        "Other": ["--fields", "*", "--rows", "ProjectName starts-with viro"],
        "Ended": ["--fields", needed, "--rows", "ProjectName equals virology"],
    }
    now, seen = datetime.now(UTC).replace(microsecond=0), []
    run = {"start_time": now - timedelta(hours=2), "end_time": now - timedelta(hours=1)}
    for cores in (3, 5):
        site = Site(tmp_path / str(cores))
        for role, options in roles.items():
            add_role(site, role, "--read", "Balance", *options)
        start = {"start_time": now - timedelta(days=9), "requested_time": 10**7, "processors": cores}
        with site:
            hidden = ended(2, **run, project_name="physics", user_name="bob", processors=cores)
            site.client().publish([ended(1, **run), hidden, event("JobStarted", 3, **start, project_name="physics")])
            for project, option in product(("virology", "physics"), ("--core-hours", "--gpu-hours")):
                period = ("--since", "2000", "--until", "3000")
                guacs("bank", "grant", project, option, 10**9, *period, "--site", site.folder)
            site.client().publish([event("JobStarted", 4, **start, project_name="virology")])
            seen.append({role: site.client(role).balances() for role in (*roles, "Operator")})

    assert seen[0].pop("Operator") != seen[1].pop("Operator")
    assert seen[0] == seen[1]
    shown = {role: [(each.project, each.measure, each.used, each.reserved) for each in seen[0][role]] for role in roles}
    cores, gpus = ("virology", "CoreHours", 4, None), ("virology", "GpuHours", 1, None)
    assert shown == {"Narrow": [], "Masked": [], "Own": [], "Both": [], "Other": [cores, gpus], "Ended": [cores]}


def open_runs(random, roles):
    """For both sites. Those of `cluster` began lately. Those of `grid` are stale, unless something hidden counts."""
    left, right = [], []
    for number in range(40):
        record = random_record(random, f"open{number}", at(NOW))
        record = record._replace(start_time=at(NOW - (90 if record.source == "cluster" else 3 * DAY)))
        shown, other = visible_fields(roles, record), twin(random, roles, record)
        for events, run in ((left, record), (right, other)):
            hidden = {} if "RequestedTime" in shown else {"requested_time": random.choice([None, 60.0, 1e6])}
            hidden |= {} if "StartTime" in shown else {"start_time": at(NOW - random.choice([5, 9 * DAY]))}
            events.append(Event(Topic.STARTED, run._replace(end_time=None, status=None, **hidden)))
        if shown and not visible_fields(set(roles) - {"Planner"}, record):
            report = Record(job_id=other.job_id, source=other.source, cluster=other.cluster, disk=1)
            right.append(Event(Topic.CURRENT_STATUS, report))
    return left, right


def hidden_extremes(random, roles):
    """Runs that would stretch a period, pass a limit, wake a silent Source, or run on a cluster of unknown size."""
    nobodys = {"queue": None, "grid_id": None, "user_name": "mallory", "wall_time": 60.0, "processors": 4}
    for number, minutes in enumerate([-900 * 365 * DAY, -200 * DAY, NOW - 1, NOW + 99 * DAY, 5000 * 365 * DAY]):
        for source, cluster in (("grid", None), ("cluster", "secret"), ("secret", "alpha")):
            run = random_record(random, f"hidden{number}", at(minutes))
            run = run._replace(source=source, cluster=cluster, **nobodys)
            if not visible_fields(roles, run):
                yield Event.ended(run)
                start = run._replace(job_id=f"began{number}", start_time=run.end_time, end_time=None, status=None)
                yield Event(Topic.STARTED, start)


def questions(random):
    """Every measure is asked for by a few keys, and every key with a few measures."""
    periods = [{}, {}, {"since": at(0)}, {"until": at(20 * DAY)}, {"since": at(-9 * DAY), "until": at(NOW + DAY)}]
    named = {"unit": "Science", "cluster": "alpha", "source": "grid", "user": "bob", "host": "n2", "queue": "long"}
    for by in ([], ["month"], ["weekday", "cluster"]):
        yield by, Selection(), list(MEASURES), {"total": by == ["month"]}
    yield ["hour"], Selection(since=at(-900 * 365 * DAY), until=at(NOW)), ["CoreHours"], {}  # too long for any caller
    for by in (*[[]] * 6, *([key] for key in KEYS)):
        filters = sorted((named | {"where": random_predicate(random)}).items())
        chosen = dict(random.sample(filters, random.random() < 0.4))
        if by == ["hour"]:
            chosen |= {"since": at(NOW - 9 * DAY)}
        selection = Selection(**(random.choice(periods) | chosen), timezone=random.choice([None, "Asia/Kathmandu"]))
        options = {"count_at": random.choice(["run", "run", "end"]), "total": random.random() < 0.3}
        yield by, selection, random.sample(list(MEASURES), 3), options


def summaries(site, roles, events, asked):
    token = site.add_caller("partner", "--role", ",".join(roles), "--user", "alice")
    with Folder(site.folder) as folder, closing((context := Context(folder)).columns), closing(context.gate):
        store(context.database, *events)
        call = Call(context, Credentials("127.0.0.1", {"authorization": f"Bearer {token}"}))
        call.identify()
        for by, selection, measures, options in asked:
            try:
                yield usage.summarize_usage(call, by, selection, measures, **options)
            except GuacsError as error:
                yield repr(error)


@pytest.mark.slow
@pytest.mark.parametrize("roles", [("Planner",), ("Nine", "Planner"), ("Own", "Masked", "Researcher")], ids="+".join)
def test_what_is_outside_the_view_changes_no_sum(sites, roles, monkeypatch):
    monkeypatch.setattr(usage, "time", SimpleNamespace(time=at(NOW).timestamp))
    random = Random("+".join(roles))
    events = [past + running for past, running in zip(histories(random, roles), open_runs(random, roles), strict=True)]
    events[1] += hidden_extremes(random, roles)
    asked = list(questions(random))

    left, right = (list(summaries(site, roles, each, asked)) for site, each in zip(sites, events, strict=True))

    for question, ours, theirs in zip(asked, left, right, strict=True):
        assert ours == theirs, question
    groups = [group for each in left if not isinstance(each, str) for group in each.groups]
    measured = {name for group in groups for name, total in group.sums.items() if total.value}
    assert measured and any(isinstance(each, str) for each in left)
    if roles == ("Planner",):
        hidden = {name for name, measure in MEASURES.items() if not measure.is_shown_by(PLANNER)}
        assert measured == set(MEASURES) - hidden - {"Jobs"}
