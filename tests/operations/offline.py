"""A site whose database the test fills and reads directly, with no service."""

from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import select

from guacs.protocol.subscriptions import Position, Subscription, Terms
from guacs.protocol.view import WHOLE_VIEW
from guacs.site import Site as Folder
from guacs.store import audit, callers, subscriptions
from guacs.store.copying import tables
from guacs.store.history import runs as history
from guacs.store.history.running import running_jobs
from guacs.store.monitoring.executions import Writer, store_executions
from guacs.store.plans.scope import Scope
from tests.support.site import Site, guacs
from tests.support.store import store


class OfflineSite(Site):
    @contextmanager
    def database(self):
        with Folder(self.folder) as folder:
            yield folder.database

    def run(self, *arguments, **options):
        return guacs(*arguments, "--site", self.folder, **options).output

    def publish(self, *events, caller=None):
        with self.database() as database:
            return store(database, *events, caller=caller)

    def add_executions(self, *entries):
        with self.database() as database, database.write() as connection:
            store_executions(connection, database, entries, Writer("agent", None, WHOLE_VIEW))

    def subscribe(self, key, owner, xpath=None, consumer="http://partner.example/"):
        terms = Terms(consumer, "http://site.example/guacs", [], [(xpath, {})] if xpath else [])
        with self.database() as database, database.write() as connection:
            subscriptions.add(connection, Subscription(key, owner, terms, Position(0)))

    def log_request(self, caller, request, time=1_800_000):
        with self.database() as database, database.write() as connection:
            audit.append(connection, [audit.Entry(time, caller, "10.0.0.7", "FindJobs", request, None, 0, "")])

    def records(self):
        with self.database() as database:
            return list(history.records(database, Scope(WHOLE_VIEW)))

    def running(self):
        with self.database() as database:
            return [job.record for job in running_jobs(database, WHOLE_VIEW, WHOLE_VIEW)]

    def audit(self):
        with self.database() as database:
            return list(audit.entries(database, audit.Filter()))

    def callers(self):
        with self.database() as database, database.read() as connection:
            return callers.registrations(connection)

    def subscriptions(self):
        with self.database() as database, database.read() as connection:
            return {each.id: each for each in subscriptions.live(connection)}

    def places_naming(self, name):
        """Every table with the name, and every file: the folder's, and PostgreSQL's own for this database."""
        files = list(self.folder.rglob("*"))
        with self.database() as database:
            with database.read() as connection:
                rows = {table.name: connection.execute(select(table)).all() for table in tables.metadata.sorted_tables}
            if not database.file:
                with database.engine.connect() as connection:
                    connection.exec_driver_sql("CHECKPOINT")
                    where = "SELECT current_setting('data_directory'), oid FROM pg_database WHERE datname = %s"
                    data, oid = connection.exec_driver_sql(where, (database.url.database,)).one()
                files += Path(data, "base", str(oid)).iterdir()
        places = [table for table, found in rows.items() if name in repr([tuple(row) for row in found]).lower()]
        return places + [str(file) for file in files if file.is_file() and name.encode() in file.read_bytes().lower()]
