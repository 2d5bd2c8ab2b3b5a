"""The cost of policy: an uncached decision as roles multiply, and authorization's share of a small query."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from authz.context import Decision, Request
from authz.engine import Engine
from benchmarks.figures import Figure
from guacs.access.callers.caller import Caller, Credentials
from guacs.access.checks import load_policies
from guacs.access.gate import Gate
from guacs.access.grants import make_grant, request_for
from guacs.access.tools.authoring import role_policy
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.record import CORE_FIELDS
from guacs.protocol.view import Action
from guacs.site import Site as SiteFolder
from guacs.store.callers import LEASE_SECONDS
from tests.peers.authzforce.peer import AuthzForce
from tests.support.postgresql import PostgreSQL
from tests.support.records import ended
from tests.support.site import Site

_REQUESTS = 1000
_ROUNDS = 9
_QUERY = "//g:JobHistory[g:JobId='500']"


def measure(scale: float) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from _decisions(Path(scratch), max(4, round(1000 * scale)))
        queries = max(20, round(300 * scale))
        yield from _share("SQLite", Site(Path(scratch, "sqlite")), queries)
        if shutil.which("pg_ctlcluster") or shutil.which("initdb"):
            with PostgreSQL() as server:
                yield from _share(
                    "PostgreSQL", Site(Path(scratch, "postgresql"), database=server.new_database()), queries
                )


def _decisions(scratch: Path, many: int) -> Iterator[Figure]:
    """The requests go round all of the roles. Each figure is CPU time, in the best of several rounds."""
    cases = {count: _roles(scratch / str(count), count) for count in (3, many)}
    engines = {count: load_policies(folder) for count, (folder, _) in cases.items()}
    rounds = [[_decide(engines[count], requests) for count, (_, requests) in cases.items()] for _ in range(_ROUNDS)]
    few_seconds, many_seconds = map(min, zip(*rounds, strict=True))
    name = f"an uncached decision with {many:,} roles"
    yield Figure(name, many_seconds * 1e6, "µs", few_seconds * 1e6, "with 3", at_most=2)
    _, requests = cases[many]
    one_role = min(_decide(engines[many], [requests[-1]] * _REQUESTS) for _ in range(_ROUNDS))
    yield Figure("the same, always for the last role", one_role * 1e6, "µs", few_seconds * 1e6, "with 3")
    if shutil.which("mvn"):
        peer = AuthzForce(scratch)
        few_seconds, many_seconds = (peer.decide(*case, timed_seconds=10)[1] for case in cases.values())
        yield Figure(f"AuthzForce CE, {name}", many_seconds * 1e6, "µs", few_seconds * 1e6, "with 3")


def _roles(folder: Path, count: int) -> tuple[Path, list[Request]]:
    folder.mkdir()
    grant = make_grant(field.name for field in CORE_FIELDS)
    for number in range(count):
        policy = role_policy(f"Partner{number}", {Action.READ: [JOB_HISTORY], Action.SUBSCRIBE: list(Topic)}, grant)
        (folder / f"partner{number}.xml").write_text(policy)
    callers = (Caller("partner", (f"Partner{number % count}",)) for number in range(_REQUESTS))
    return folder, [request_for(caller, (Action.READ, JOB_HISTORY)) for caller in callers]


def _decide(engine: Engine, requests: list[Request]) -> float:
    began = time.process_time()
    for request in requests:
        assert engine.decide(request).decision is Decision.PERMIT
    return (time.process_time() - began) / len(requests)


def _share(database: str, site: Site, queries: int) -> Iterator[Figure]:
    """The service cannot run without its gate, so the gate's work for a query is repeated here, between real queries.

    That keeps it as cold as it is in the service. It is identity, the view, and the audit entry with its writing.
    """
    with site, SiteFolder(site.folder) as folder:
        site.client("Publisher").publish(map(ended, range(1000)))
        client, gate = site.client("Enterprise"), Gate(folder)
        credentials = Credentials("127.0.0.1", {"authorization": f"Bearer {site.token('Enterprise')}"})

        def query() -> None:
            assert len(list(client.query(_QUERY))) == 1

        def authorize() -> None:
            caller = gate.identify(credentials)
            view = gate.require(caller, Action.READ, JOB_HISTORY)
            gate.audit.record(caller, "QueryResourceProperties", _QUERY, records=1, fields=view.fields)

        def one_round() -> tuple[float, float]:
            elsewhere = time.process_time() - time.thread_time()
            whole, ours = zip(*((_timed(query), _timed(authorize)) for _ in range(queries)), strict=True)
            audit_writer = time.process_time() - time.thread_time() - elsewhere
            return statistics.median(whole), statistics.median(ours) + audit_writer / queries

        whole, ours = map(statistics.median, zip(*(one_round() for _ in range(_ROUNDS)), strict=True))
        lone = []
        for _ in range(queries // 5):
            time.sleep(LEASE_SECONDS)
            lone.append((_timed(query), _timed(authorize)))
        gate.close()
    name = f"authorization and audit of a query for one record, on {database}"
    yield Figure(name, ours * 1e6, "µs", (whole - ours) * 1e6, "the rest of that query", at_most=0.05)
    whole, ours = map(statistics.median, zip(*lone, strict=True))
    name = "the same after a pause, when the callers must be looked up again"
    yield Figure(name, ours * 1e6, "µs", (whole - ours) * 1e6, "the rest of that query")


def _timed(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
