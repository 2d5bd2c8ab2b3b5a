"""Fill a database directly, with no service."""

from guacs.store.history.ingest import store_events


def store(database, *events, caller=None, **options):
    with database.write() as connection:
        return store_events(connection, database, events, caller, **options)
