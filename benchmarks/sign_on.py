"""What a signed token costs: one researcher asks one service the same, with the site's own token and an issuer's."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from benchmarks.clock import Clock
from benchmarks.figures import Figure
from benchmarks.histories import site_with
from guacs.protocol.client import Client
from tests.support.issuer import Issuer
from tests.support.site import Site, wait_for

_STORED, _TURNS, _IN_A_TURN = 10_000, 40, 50
# With these, a token is about as long as Keycloak's.
_GROUPS = [f"/science/physics/group-{number}" for number in range(16)]
_REQUESTS = {
    "GET /disclosure, the cheapest request,": ("/disclosure", ()),
    "GET /jobs?limit=10": ("/jobs", [("limit", "10")]),
}


def measure(scale: float) -> Iterator[Figure]:
    turns = max(2, round(_TURNS * scale))
    with Issuer("RS256") as issuer, site_with(_STORED) as site, ExitStack() as stack:
        issuer.lifetime = 3600
        user = max(site.client().summarize(["UserName"]).groups, key=lambda group: group.jobs).keys[0]
        own = stack.enter_context(Client(site.url, site.add_caller("own", "--role", "Researcher", "--user", user)))
        site.stop()
        site.configure(issuer.table())
        site.start()
        wait_for(lambda: "the columnar copy is up to date" in site.log.read_text(), 3600)
        signed = stack.enter_context(Client(site.url, issuer.token(user, groups=_GROUPS)))
        jobs = [json.loads(b"".join(each.connection.api("/jobs")))["jobs"] for each in (signed, own)]
        assert jobs[0] and jobs[0] == jobs[1]

        for name, request in _REQUESTS.items():
            ours, theirs = _milliseconds(site, [signed, own], request, turns)
            yield Figure(f"{name} with a signed token", ours, "ms of CPU", theirs, "the site's own", at_most=1.1)

        # A signature is checked once for each token, which is commonly every 5 minutes.
        new = [issuer.token(user, groups=_GROUPS) for _ in range(turns * _IN_A_TURN)]
        ever_new = Client(site.url)
        ever_new.connection = signed.connection.for_bearer(new.pop)
        ours, theirs = _milliseconds(site, [ever_new, own], ("/disclosure", ()), turns)
        yield Figure("GET /disclosure as a token's first request", ours, "ms of CPU", theirs, "the site's own")


def _milliseconds(
    site: Site, clients: Sequence[Client], request: tuple[str, Sequence[tuple[str, str]]], turns: int
) -> list[float]:
    """For a request of each client. They take turns, so that a busy machine slows them alike."""

    def ask(client: Client) -> int:
        return sum(len(b"".join(client.connection.api(*request))) for _ in range(_IN_A_TURN))

    clocks = {client: Clock(site) for client in clients}
    for turn in range(turns):
        for client in clients[:: 1 if turn % 2 else -1]:
            clocks[client].run(ask, client)
    return [1000 * clock.cpu / (turns * _IN_A_TURN) for clock in clocks.values()]
