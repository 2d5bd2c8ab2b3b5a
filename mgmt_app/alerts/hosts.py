"""A host that fails far more than its peers.

Failures alone prove nothing, since a broken script fails anywhere. So two stories are weighed for each recent stretch
of a host's runs. In one, each user's work has a failure rate of its own, the same on every host. In the other, this
host also kills a share of whatever it runs. The first story explains one user's broken jobs, however many they are. It
cannot explain work that fails here while it succeeds elsewhere, or the sound work of several users failing at once.
"""

import math
import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import accumulate
from typing import NamedTuple

from guacs.protocol.errors import counted, quoted
from guacs.protocol.hosts import fuller_names, is_same_host
from guacs.protocol.record import Record
from mgmt_app.alerts.alert import Alert, Kind, clock_time

# The failure rates that a piece of work may have, and the chance of each before anything is known of it
_CHANCE_OF_RATE = {0.01: 0.40, 0.04: 0.22, 0.12: 0.12, 0.22: 0.04, 0.33: 0.04, 0.45: 0.03, 0.57: 0.03, 0.69: 0.02}
_CHANCE_OF_RATE |= {0.8: 0.02, 0.9: 0.01, 0.96: 0.01, 0.999: 0.06}
# A piece of work weighs as at most this many runs. More would tell only that its rate lies between two of those.
_MAX_WEIGHT = 100
_CHANCE_THAT_WORK_CHANGED = 0.1
_SHARES_KILLED = (0.3, 0.6, 0.95)
_ODDS_TO_ALERT = math.log(100_000)
_MIN_FAILURES = 4
_RUNS_TO_CLEAR = (20, 25, 30, 40)
_ODDS_TO_CLEAR = math.log(1 / 20)
_NUMBERS = re.compile(r"\d+")


class _Run(NamedTuple):
    start: datetime
    failed: bool
    owner: str | None
    work: Hashable
    hosts: tuple[str, ...]


class _Tally(NamedTuple):
    runs: int = 0
    failures: int = 0

    def less(self, other: "_Tally") -> "_Tally":
        return _Tally(self.runs - other.runs, self.failures - other.failures)

    def log_chance(self, rate: float) -> float:
        whole = self.failures * math.log(rate) + (self.runs - self.failures) * math.log1p(-rate)
        return whole * _MAX_WEIGHT / max(self.runs, _MAX_WEIGHT)


class _Series:
    """Runs in order of their start."""

    def __init__(self, runs: Sequence[_Run]) -> None:
        self._starts = [run.start for run in runs]
        self._failures = [0, *accumulate(run.failed for run in runs)]
        self.all = _Tally(len(runs), sum(run.failed for run in runs))

    def since(self, moment: datetime) -> _Tally:
        place = bisect_left(self._starts, moment)
        return self.all.less(_Tally(place, self._failures[place]))


@dataclass(frozen=True)
class _Case:
    log_odds: float
    host: str
    since: datetime
    last_failure: datetime
    here: _Tally
    elsewhere: _Tally
    users: int


def failing_hosts(site: str, records: Iterable[Record], zone: tzinfo = UTC) -> list[Alert]:
    runs = _in_order(records)
    failures = Counter(host for run in runs if run.failed for host in run.hosts)
    suspects = [host for host, count in failures.items() if count >= _MIN_FAILURES]
    alerts = []
    while cases := _cases(runs, suspects):
        worst = max(cases, key=lambda case: case.log_odds)
        alerts.append(_alert(site, worst, zone))
        # The hosts that shared parallel jobs with it are judged again without those jobs.
        runs = [run for run in runs if worst.host not in run.hosts]
        suspects = [case.host for case in cases if case is not worst]
    return alerts


def mended_hosts(hosts: Collection[str], records: Iterable[Record]) -> set[str]:
    """Those whose latest runs among these clear them."""
    runs = _in_order(records) if hosts else []
    everywhere = _by_work(runs)
    own = {host: [run for run in runs if any(is_same_host(host, each) for each in run.hosts)] for host in hosts}
    return {host for host in hosts if _is_mended(host, own[host], everywhere)}


def _in_order(records: Iterable[Record]) -> list[_Run]:
    runs = sorted(_runs(records), key=lambda run: run.start)
    if renamed := fuller_names(host for run in runs for host in run.hosts):
        return [run._replace(hosts=tuple({renamed.get(host, host): None for host in run.hosts})) for run in runs]
    return runs


def _runs(records: Iterable[Record]) -> Iterator[_Run]:
    for record in records:
        failed = record.status == "failed" or record.end_reason == "node-failure"
        start = record.start_time or record.end_time
        if record.exec_host and start and (failed or record.status == "completed"):
            owner, hosts = record.user_name or record.grid_id, tuple(map(sys.intern, record.exec_host.split()))
            # The tasks of one batch differ in their numbers.
            name = _NUMBERS.sub("", record.job_name or record.command or "")
            yield _Run(start, failed, owner, (owner, name, len(hosts).bit_length()), hosts)


def _cases(runs: list[_Run], suspects: list[str]) -> list[_Case]:
    on_host: dict[str, list[_Run]] = {host: [] for host in suspects}
    for run in runs:
        for host in run.hosts:
            if host in on_host:
                on_host[host].append(run)
    everywhere = _by_work(runs)
    cases = (
        max(_stretches(host, own, everywhere), key=lambda case: case.log_odds, default=None)
        for host, own in on_host.items()
    )
    strong = (case for case in cases if case and case.log_odds >= _ODDS_TO_ALERT)
    return [case for case in strong if not _is_mended(case.host, on_host[case.host], everywhere)]


def _is_mended(host: str, own: list[_Run], everywhere: dict[Hashable, _Series]) -> bool:
    """A sound host still sees some jobs fail, so its latest runs need only be like those of a sound one."""
    on_host = _by_work(own)
    for count in (count for count in _RUNS_TO_CLEAR if count <= len(own)):
        since = own[-count].start
        stretch = [run for run in own if run.start >= since]
        if not any(run.failed for run in own[-count:]):
            return True
        if _case(host, since, stretch, on_host, everywhere).log_odds <= _ODDS_TO_CLEAR:
            return True
    return False


def _by_work(runs: list[_Run]) -> dict[Hashable, _Series]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.work].append(run)
    return {work: _Series(each) for work, each in grouped.items()}


def _stretches(host: str, own: list[_Run], everywhere: dict[Hashable, _Series]) -> Iterator[_Case]:
    """The case against a host from each of several of its failures until now."""
    failures, on_host = [run for run in own if run.failed], _by_work(own)
    count = _MIN_FAILURES
    while count <= len(failures):
        since = failures[-count].start
        yield _case(host, since, [run for run in own if run.start >= since], on_host, everywhere)
        count = max(count + 1, min(count * 5 // 4, len(failures)))


def _case(
    host: str,
    since: datetime,
    stretch: list[_Run],
    on_host: dict[Hashable, _Series],
    everywhere: dict[Hashable, _Series],
) -> _Case:
    owners = {run.work: run.owner for run in stretch}
    # A user's work that has run nowhere else meanwhile may all be broken in the same way, and counts as one.
    pools: defaultdict[Hashable, list[tuple[_Tally, _Tally, _Tally]]] = defaultdict(list)
    for work, owner in owners.items():
        here, anywhere = on_host[work].since(since), everywhere[work].since(since)
        elsewhere, earlier = anywhere.less(here), everywhere[work].all.less(anywhere)
        pools[work if elsewhere.runs else owner].append((here, elsewhere, earlier))
    tallies = [[_added(column) for column in zip(*pool, strict=True)] for pool in pools.values()]
    log_odds = [0.0] * len(_SHARES_KILLED)
    for here, elsewhere, earlier in tallies:
        beliefs = {rate: belief + elsewhere.log_chance(rate) for rate, belief in _beliefs(earlier).items()}
        if_sound = _log_chance(here, beliefs, 0)
        for place, share in enumerate(_SHARES_KILLED):
            log_odds[place] += _log_chance(here, beliefs, share) - if_sound
    here, elsewhere, _ = (_added(column) for column in zip(*tallies, strict=True))
    users = len({run.owner for run in stretch if run.failed and run.owner})
    last_failure = max(run.start for run in stretch if run.failed)
    return _Case(_log_sum(log_odds) - math.log(len(log_odds)), host, since, last_failure, here, elsewhere, users)


def _beliefs(earlier: _Tally) -> dict[float, float]:
    """The log chance of each failure rate, for work with this past."""
    weights = {rate: math.log(chance) + earlier.log_chance(rate) for rate, chance in _CHANCE_OF_RATE.items()}
    whole, changed = _log_sum(list(weights.values())), _CHANCE_THAT_WORK_CHANGED
    return {
        rate: math.log((1 - changed) * math.exp(weights[rate] - whole) + changed * chance)
        for rate, chance in _CHANCE_OF_RATE.items()
    }


def _log_chance(here: _Tally, beliefs: dict[float, float], share_killed: float) -> float:
    return _log_sum([belief + here.log_chance(1 - (1 - rate) * (1 - share_killed)) for rate, belief in beliefs.items()])


def _log_sum(logs: list[float]) -> float:
    largest = max(logs)
    return largest + math.log(sum(math.exp(each - largest) for each in logs))


def _added(tallies: Iterable[_Tally]) -> _Tally:
    return _Tally(*map(sum, zip(*tallies, strict=True)))


def _alert(site: str, case: _Case, zone: tzinfo) -> Alert:
    here, elsewhere = case.here, case.elsewhere
    users = f", for {counted(case.users, 'user')}" if case.users else ""
    evidence = (
        f"Since {clock_time(case.since, zone)}, {here.failures:,} of its {here.runs:,} runs have failed "
        f"({here.failures / here.runs:.0%}){users}. "
        f"The latest of those began at {clock_time(case.last_failure, zone)}. "
    )
    if elsewhere.runs:
        evidence += (
            f"On other hosts the same work failed in {elsewhere.failures:,} of {counted(elsewhere.runs, 'run')} "
            f"({elsewhere.failures / elsewhere.runs:.0%})."
        )
    else:
        evidence += "That many users' work is most unlikely to have broken at once."
    title = f"Host {quoted(case.host)} at {site} fails far more than its peers"
    return Alert(Kind.FAILING_HOST, site, case.host, title, evidence)
