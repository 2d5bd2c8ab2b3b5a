"""Fuzz our parsers with atheris, one process at a time. Exit status 1 means that something was found.

The corpus is kept for the next run, which also tries the last run's findings again.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import click

from tests.fuzz.target import NAMES

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "guacs-fuzz"


@click.command(help=__doc__, epilog=f"Targets: {', '.join(NAMES)}.")
@click.argument("targets", nargs=-1, type=click.Choice(NAMES), metavar="[TARGET]...")
@click.option("--seconds", type=click.IntRange(1), default=30, show_default=True, help="For each target.")
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), default=_CACHE, show_default=True)
def main(targets, seconds, folder):
    clean = [_fuzz(name, seconds, folder / name) for name in targets or NAMES]
    sys.exit(0 if all(clean) else 1)


def _fuzz(name, seconds, folder):
    corpus, findings, log = folder / "corpus", folder / "findings", folder / "log"
    for each in (corpus, findings):
        each.mkdir(parents=True, exist_ok=True)
    for earlier in findings.iterdir():
        earlier.unlink() if earlier.suffix else earlier.replace(corpus / earlier.name)
    with log.open("wb") as output:
        command = [sys.executable, "-m", "tests.fuzz.session", name, str(seconds), folder]
        status = subprocess.run(command, stdout=output, stderr=output, check=False).returncode
    runs = re.search(rb"number_of_executed_units: (\d+)", log.read_bytes())
    found = sorted(each for each in findings.iterdir() if not each.suffix)
    click.echo(f"{name}: {int(runs[1]) if runs else 0:,} inputs, {len(found)} findings")
    for each in found:
        note = each.with_suffix(".txt")
        click.echo(f"  {each}: {note.read_text().splitlines()[0] if note.exists() else 'it ended the process'}")
    if status:
        click.echo(f"  the fuzzer stopped with status {status}; see {log}")
    return not (found or status)


main()
