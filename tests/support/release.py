"""The last release's own code, out of git's history."""

import json
import subprocess
import sys
import tarfile
import tomllib

import pytest

from tests.support.needs import CHECKOUT, programs

RELEASE = "ca8d2ef"


class Release:
    """Python finds the packages, and their entry points, in this folder before it finds ours."""

    def __init__(self, folder):
        [git] = programs("git")
        archive = folder / "release.tar"
        if subprocess.run([git, "archive", "-o", archive, RELEASE], cwd=CHECKOUT, capture_output=True).returncode:
            pytest.skip(f"needs the commit {RELEASE}, which this copy's history lacks")
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        for data in ("examples", "policies", "schemas"):
            (folder / data).rename(folder / "guacs" / data)
        self._describe(folder)
        self.folder = folder
        self.python = ["env", "-C", folder, f"XDG_STATE_HOME={folder}/state", sys.executable]
        self.guacs = [*self.python, "-m", "guacs"]

    @staticmethod
    def _describe(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        (metadata := folder / f"guacs-{project['version']}.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: guacs\nVersion: {project['version']}\n")
        with (metadata / "entry_points.txt").open("w") as file:
            for group, entries in project["entry-points"].items():
                print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)

    def run(self, *arguments, environment=None):
        done = subprocess.run([*self.guacs, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self, *arguments, environment):
        return [json.loads(line) for line in self.run(*arguments, "--to", "json", environment=environment).splitlines()]
