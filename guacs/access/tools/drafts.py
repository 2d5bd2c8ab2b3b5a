"""The policies that an author's command is about: a site's own, another folder, or one file laid over them."""

from importlib.resources import files
from pathlib import Path

from authz.engine import Engine, policy_files
from guacs.access.callers.caller import Caller
from guacs.access.callers.directory import caller_of
from guacs.access.checks import load_policies
from guacs.protocol.errors import GuacsError
from guacs.settings import SETTINGS_FILE
from guacs.site import Site
from guacs.store.callers import registrations
from guacs.store.projects import by_lead


class Draft:
    """`path` is a site, a folder of policies or a file; without it, the site's policies.

    A file is taken as if it were copied into the site's policies or, with no site, among the shipped ones.
    """

    def __init__(self, path: Path | None, site_folder: Path) -> None:
        near = [path, *path.absolute().parents[: 2 if path.is_file() else 1]] if path else []
        self.site_folder = next((each for each in (*near, site_folder) if (each / SETTINGS_FILE).is_file()), None)
        if self.site_folder is None and (path is None or site_folder != Path()):
            raise GuacsError(f"{site_folder} has no {SETTINGS_FILE}; give a site with --site, or a folder of policies")
        self._file = path if path and path.is_file() else None
        if path and path.is_dir() and path != self.site_folder:
            self.folder = path
        else:
            self.folder = self.site_folder / "policies" if self.site_folder else Path(str(files("guacs.policies")))

    def load(self) -> Engine:
        paths = policy_files(self.folder)
        if self._file:
            paths = [*(each for each in paths if each.name != self._file.name), self._file]
        if not paths:
            raise GuacsError(f"{self.folder} holds no policy; policies are the files that end in .xml")
        return load_policies(*paths)

    def callers(self) -> list[Caller]:
        if self.site_folder is None:
            return []
        with Site(self.site_folder) as site, site.database.read() as connection:
            led = by_lead(connection)
            return [caller_of(each, led) for each in registrations(connection).values()]
