"""Bring a database to this release's tables."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from guacs.protocol.errors import GuacsError

_MIGRATIONS = Path(__file__).with_name("migrations")
REVISIONS = sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def revision(connection: Connection) -> str | None:
    """None for a database with none of our tables."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if found is not None and found not in REVISIONS:
        raise GuacsError(
            f"the database has version {found}, from a newer GUACS (this one knows up to {REVISIONS[-1]}); "
            "upgrade GUACS, or restore a backup from before the upgrade"
        )
    return found


def upgrade(connection: Connection) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
