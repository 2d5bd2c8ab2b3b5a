"""Whatever happens, in whatever order: closed statements stay, and all statements add up to what was charged."""

from collections import Counter
from contextlib import closing as closed_at_end
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random

import pytest
from sqlalchemy import event as sql_event

from guacs.bank import closing, credits
from guacs.bank.statements import statement
from guacs.protocol.errors import GuacsError, ServiceUnavailable
from guacs.protocol.events import Event
from guacs.protocol.record import Record
from guacs.protocol.view import WHOLE_VIEW
from guacs.site import Site
from guacs.store import audit
from guacs.store.bank.months import shifted
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.history import amendments
from guacs.store.plans.scope import Scope
from tests.support.site import guacs
from tests.support.store import store

MONTHS = [shifted("2020-01", n) for n in range(13)]
CLOSABLE = MONTHS[:10]
FIRST = datetime(2020, 1, 2, tzinfo=UTC)
PROJECTS, USERS = ["virology", "physics", None], ["alice", "bob", None]
CENT = Decimal("0.01")


class Crash(Exception):
    pass


class CopyThatIsAway:
    def ask(self, question):
        raise ServiceUnavailable("away")


class World:
    """The site, and beside it a plain account of what it must bill."""

    def __init__(self, site, columns, seed):
        self.site, self.columns, self.random = site, columns, Random(seed)
        self.runs, self.deleted, self.refunded, self.expired = {}, {}, set(), {}
        self.adjusted, self.closed, self.done = Counter(), {}, Counter()
        self.rate, self.count = Decimal("0.037"), 0

    def price(self, run):
        return round(self.rate * run.processors * int(run.wall_time) / 3600, 6)

    def publish(self, run):
        store(self.site.database, Event.ended(run._replace(charge=None)), price=self.price)
        self.runs[run.job_id] = run._replace(charge=self.price(run))

    def pick(self, runs):
        return runs[self.random.choice(sorted(runs))] if runs else None

    def add(self):
        choice, self.count = self.random.choice, self.count + 1
        earliest = max([FIRST, *(run.end_time for run in self.expired.values())])
        start = earliest + timedelta(seconds=self.random.randrange(1, 150 * 86_400))
        length = choice([0, 7, 3601, 20 * 86_400 + 1, 70 * 86_400 + 3])
        run = Record(
            job_id=str(self.count),
            source="cluster",
            status="completed",
            project_name=choice(PROJECTS),
            user_name=choice(USERS),
            start_time=choice([start, start, None]),
            end_time=start + timedelta(seconds=length),
            wall_time=length,
            processors=self.random.randint(1, 9),
        )
        self.publish(run)

    def correct(self):
        if run := self.pick(self.runs):
            change = self.random.choice([{"processors": run.processors + 1}, {"project_name": "physics"}])
            told = run._replace(**change, charge=None)
            store(self.site.database, Event.ended(told), price=self.price)
            is_repriced = self.price(told) != self.price(run)
            self.runs[run.job_id] = told._replace(charge=self.price(told) if is_repriced else run.charge)

    def audited(self):
        with self.site.database.write() as connection:
            return audit.record_command(connection, "test")

    def delete(self):
        if run := self.pick(self.runs):
            amendments.delete_runs(self.site.database, Scope(WHOLE_VIEW, {"JobId": run.job_id}), self.audited())
            self.deleted[run.job_id] = self.runs.pop(run.job_id)

    def publish_again(self):
        if run := self.pick(self.deleted):
            self.publish(run)
            del self.deleted[run.job_id]

    def reprice(self):
        self.rate = Decimal(self.random.randint(1, 999)) / 1000
        amendments.reprice(self.site.database, Scope(WHOLE_VIEW), self.price, self.audited())
        self.runs = {job: run._replace(charge=self.price(run)) for job, run in self.runs.items()}

    def refund(self):
        if not (run := self.pick(self.runs)):
            return
        if run.job_id in self.refunded or not run.wall_time:
            with pytest.raises(GuacsError, match=r"already refunded|nothing to refund"):
                credits.refund(self.site, run.job_id, "again")
        else:
            credits.refund(self.site, run.job_id, "a node failed")
            self.refunded.add(run.job_id)

    def adjust(self):
        amount = self.random.choice([-1, 1]) * self.random.randint(1, 9999) * CENT
        credits.adjust(self.site, "physics", amount, "storage")
        self.adjusted["physics", None] += amount

    def close(self):
        """With other work between its steps, and sometimes left unfinished."""
        if len(self.closed) == len(CLOSABLE):
            return
        month = CLOSABLE[len(self.closed)]
        begun = closing.begin(self.site, month)
        self.meanwhile()
        drafted = closing.draft(self.site, begun)
        self.meanwhile()
        if self.random.random() < 0.3:
            raise Crash
        closing.finish(self.site, drafted)
        self.closed[month] = self.statement(month)

    def meanwhile(self):
        for _ in range(self.random.randrange(4)):
            self.random.choice(self.changes())()

    def expire(self):
        """Retention, and then an old log that is read once more."""
        if len(self.closed) > 1 and not self.deleted:
            before = datetime(2020, 2, 10, tzinfo=UTC)
            amendments.expire(self.site.database, before)
            for job in [job for job, run in self.runs.items() if run.end_time < before]:
                self.expired[job] = self.runs.pop(job)
            if run := self.pick(self.expired):
                store(self.site.database, Event.ended(run))
                amendments.expire(self.site.database, before)

    def changes(self):
        return [*[self.add] * 3, self.correct, self.delete, self.publish_again, self.reprice, self.refund, self.adjust]

    def step(self):
        action = self.random.choice([*self.changes(), self.close, self.close, self.expire])
        commits = self.random.choice([*[None] * 5, 0, 1, 2]) if action != self.expire else None

        def commit(connection):
            nonlocal commits
            if commits is not None and (commits := commits - 1) < 0:
                commits = None
                connection.connection.driver_connection.rollback()
                raise Crash

        writer = self.site.database._writer
        sql_event.listen(writer, "commit", commit)
        with suppress(Crash):
            action()
            self.done[action.__name__] += 1
        sql_event.remove(writer, "commit", commit)

    def statement(self, month):
        found = statement(self.site, self.columns, month, WHOLE_VIEW)
        assert found == statement(self.site, CopyThatIsAway(), month, WHOLE_VIEW)
        return found

    def check(self):
        months = [*MONTHS, *([] if self.closed else [f"{datetime.now(self.site.zone):%Y-%m}"])]
        statements = {month: self.statement(month) for month in months}
        assert {month: statements[month] for month in self.closed} == self.closed
        billed, hours, owed, used = Counter(), Counter(), Counter(self.adjusted), Counter()
        for line in (line for each in statements.values() for line in each.lines):
            assert line.amount == line.amount.quantize(CENT)
            billed[line.project, line.user] += line.amount
            hours[line.project, line.user] += line.core_hours
        for job, run in (self.runs | self.expired).items():
            if job not in self.refunded:
                owed[run.project_name, run.user_name] += run.charge
                used[run.project_name, run.user_name] += Decimal(run.processors * int(run.wall_time)) / 3600
        for payer in {*billed, *owed}:
            assert -CENT / 2 < billed[payer] - owed[payer] <= CENT / 2, payer
            assert abs(hours[payer] - used[payer]) < Decimal("0.001"), payer


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
def test_closed_statements_stay_and_all_add_up_to_the_charges(tmp_path, database_url, seed):
    guacs("init", tmp_path / "site", "--name", "A", "--timezone", "America/Sao_Paulo", "--database", database_url)
    guacs("project", "set", "physics", "--unit", "Science", "--site", tmp_path / "site")
    with Site(tmp_path / "site") as site, closed_at_end(EmbeddedColumns(site.database, site.folder)) as columns:
        world = World(site, columns, seed)
        for _ in range(10):
            world.add()
        world.check()
        for step in range(1, 121):
            world.step()
            if not step % 30:
                world.check()
        kinds = {line.kind for each in world.closed.values() for line in each.lines}

    assert kinds == {"usage", "late", "refund", "adjustment"}
    assert len(world.done) == 9
