"""Back a site up, restore it, and move it to another database."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from guacs.admin.new_site import toml_value
from guacs.protocol.errors import GuacsError
from guacs.settings import DEFAULT_DATABASE, SETTINGS_FILE
from guacs.site import Site
from guacs.store import audit, restoring, revocations
from guacs.store.copying import copy_tables, is_unused
from guacs.store.database import Database, resolve_url
from guacs.store.sender_lock import SenderLock

RESTORE_SCRATCH = ".restoring-"
_BACKUP_FILE = "guacs.db"
_DATABASE_LINE = re.compile(r"^[ \t]*database[ \t]*=.*\n?", re.MULTILINE)


def back_up(site: Site, destination: Path) -> int:
    """The folder appears only once it is whole. Its database is SQLite, whichever the site uses."""
    if destination.exists():
        raise GuacsError(f"{destination} exists already; name a new folder for the backup")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".unfinished-") as scratch:
        draft = Path(scratch) / "backup"
        draft.mkdir(mode=0o700)
        _copy_files(site.folder, draft)
        with (
            closing(Database.open(DEFAULT_DATABASE, draft, create=True)) as target,
            site.database.read() as reading,
            target.write() as writing,
        ):
            runs = copy_tables(reading, writing)
        draft.rename(destination)
    return runs


def restore(backup: Path, folder: Path, database_url: str | None, *, replace: bool) -> tuple[int, bool]:
    """The number of runs, and whether the folder was this site's. A site keeps its settings and policies."""
    if not all((backup / name).is_file() for name in (_BACKUP_FILE, SETTINGS_FILE)):
        raise GuacsError(f"{backup} is not a backup: it needs {_BACKUP_FILE} and {SETTINGS_FILE}")
    was_site = (folder / SETTINGS_FILE).exists()
    if not was_site:
        _copy_files(backup, folder)
    saved = revocations.load(folder)
    with tempfile.TemporaryDirectory(dir=folder, prefix=RESTORE_SCRATCH) as scratch:
        # Opening may migrate it, and a backup must stay as it is.
        shutil.copyfile(backup / _BACKUP_FILE, Path(scratch) / _BACKUP_FILE)
        with (
            closing(Database.open(DEFAULT_DATABASE, Path(scratch))) as source,
            closing(Database.open(database_url or Site(folder).database_url, folder, create=True)) as target,
            _with_no_service(target),
            _former_database(folder, target) if was_site else nullcontext() as former,
        ):
            if not replace and not is_unused(target):
                raise GuacsError(f"{target.url} is in use, and restoring would replace all that it holds; add --yes")
            outcome = restoring.restore(source, target, former, saved, str(backup.absolute()))
            revocations.save(target, folder)
    if database_url:
        _point_at(folder, database_url)
    return outcome


@contextmanager
def _former_database(folder: Path, target: Database) -> Iterator[Database | None]:
    """The one that the site used until now, if that is another and still answers."""
    address, former = Site(folder).database_url, None
    with suppress(GuacsError):
        former = None if resolve_url(address, folder) == target.url else Database.open(address, folder)
    with closing(former) if former else nullcontext():
        yield former


def move(site: Site, database_url: str) -> int:
    """The old database stays as it was."""
    if resolve_url(database_url, site.folder) == site.database.url:
        raise GuacsError("the site uses that database already")
    with _with_no_service(site.database), closing(Database.open(database_url, site.folder, create=True)) as target:
        if not is_unused(target):
            raise GuacsError(f"{target.url} is in use; move to an empty database")
        with site.database.read() as reading, target.write() as writing:
            runs = copy_tables(reading, writing)
            audit.record_command(writing, "database move", str(target.url.set(query={})), records=runs)
        _point_at(site.folder, database_url)
    return runs


@contextmanager
def _with_no_service(database: Database) -> Iterator[None]:
    lock = SenderLock(database)
    if not lock.hold():
        raise GuacsError(f"a service is running on {database.url}; stop it first, and its publishers will wait")
    try:
        yield
    finally:
        lock.release()


def _copy_files(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    if (source / "policies").is_dir():
        shutil.copytree(source / "policies", target / "policies", dirs_exist_ok=True)
    shutil.copy(source / SETTINGS_FILE, target)


def _point_at(folder: Path, database_url: str) -> None:
    settings, line = folder / SETTINGS_FILE, f"database = {toml_value(database_url)}\n"
    text, found = _DATABASE_LINE.subn(lambda _: line, settings.read_text(encoding="utf-8-sig"), count=1)
    settings.write_text(text if found else line + text, encoding="utf-8")
