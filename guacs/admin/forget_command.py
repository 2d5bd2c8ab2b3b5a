"""`guacs forget`."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guacs.protocol.errors import GuacsError, counted, quoted
from guacs.runtime.options import site_option

if TYPE_CHECKING:
    from guacs.site import Site


@click.command()
@click.argument("user")
@site_option
@click.option("--yes", is_flag=True, help="Do it. Without this there is only a preview.")
def forget(user: str, site_folder: Path, yes: bool) -> None:
    """Anonymise one person, keeping the totals. USER is a UserName or a GridId."""
    from guacs.site import Site
    from guacs.store import revocations
    from guacs.store.history import forgetting

    with Site(site_folder) as site:
        with site.database.read() as connection:
            person = forgetting.find(connection, site.database, user)
        if not person.is_found:
            if yes and person.alias:  # the last attempt may have been cut short
                _clear_files(site, user)
            raise GuacsError(f"no run has the UserName or GridId {quoted(user)}")
        names = ", ".join(map(quoted, person.names))
        what = f"{counted(len(person.finished), 'record')} and {counted(len(person.running), 'open run')} of {names}"
        own = ", ".join(map(quoted, person.callers))
        if not yes:
            removal = f" It would remove their caller {own}." if own else ""
            removal += " They would no longer lead any project." if person.leads else ""
            click.echo(f"This would anonymise {what}, for good.{removal} Add --yes to do it.")
            return
        alias = forgetting.forget(site.database, user)
        revocations.save(site.database, site.folder)
        click.echo(f"Anonymised {what}. They now belong to {alias}." + (f" Removed their caller {own}." if own else ""))
        _clear_files(site, user)
        with site.database.read() as connection:
            places = [*forgetting.remaining(connection, person.names), *_files_naming(site, person.names)]
    if places:
        click.echo(f"The name is also part of what is not theirs alone, and stays in: {', '.join(places)}.", err=True)


def _clear_files(site: "Site", user: str) -> None:
    """Of the database and its copies, and those left behind by `guacs database move` or by a killed restore."""
    import shutil

    from guacs.admin.backups import RESTORE_SCRATCH
    from guacs.settings import DEFAULT_DATABASE
    from guacs.store.columns import folders
    from guacs.store.database import Database, resolve_url
    from guacs.store.history import forgetting

    for scratch in site.folder.glob(f"{RESTORE_SCRATCH}*"):
        shutil.rmtree(scratch)
    folders.remove_all(site.folder)
    try:
        site.database.compact()
        left = resolve_url(DEFAULT_DATABASE, site.folder)
        if left != site.database.url and Path(str(left.database)).exists():
            with closing(Database.open(DEFAULT_DATABASE, site.folder)) as old:
                forgetting.forget(old, user)
                old.compact()
    except GuacsError as error:
        raise GuacsError(f"the database's files may still hold the name: {error}; run this command again") from error
    if site.trino_url:
        from guacs.store.columns.iceberg.shared import TrinoColumns

        try:
            with closing(TrinoColumns(site.database, site.folder, site.trino_url)) as columns:
                columns.remove()
        except GuacsError as error:
            raise GuacsError(f"Trino's files may still hold the name: {error}; run this command again") from error


def _files_naming(site: "Site", names: list[str]) -> Iterator[str]:
    """The settings and policies are the administrator's to edit."""
    from guacs.settings import SETTINGS_FILE
    from guacs.store.history.forgetting import has_word

    for file in (site.folder / SETTINGS_FILE, *sorted(site.policies.rglob("*"))):
        with suppress(OSError):
            if any(has_word(file.read_text(encoding="utf-8", errors="replace"), name) for name in names):
                yield str(file)
