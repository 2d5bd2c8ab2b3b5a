"""Start the console, and lead the user to it."""

import os
import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from threading import Thread

import click

from guacs.protocol.errors import GuacsError
from guacs.runtime.listening import Address
from mgmt_app.demo.stage import Part, Stage

DEFAULT_PORT = 8090
_HOST = "127.0.0.1"


def choose_port(wanted: int | None) -> int:
    """Before anything slow is done. With no wish it is the usual port, or 0 (any) if that is taken."""
    port = DEFAULT_PORT if wanted is None else wanted
    try:
        Address(_HOST, port).listen().close()
    except GuacsError:
        if wanted is None:
            return 0
        raise
    return port


def start_console(stage: Stage, views: Sequence[Path], port: int) -> Part:
    options = [word for view in views for word in ("--federation", str(view))]
    return stage.start("console", *options, "--port", str(port))


def present(console: Part, *, browse: bool) -> None:
    address = console.announced(r"http://127\.0\.0\.1:\d+/\?key=\S+(?= )")
    click.echo(f"\nThe console is at {click.style(address, bold=True, underline=True)}")
    click.echo("Ctrl-C stops everything and deletes its data.", err=True)
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if browse and has_display and sys.stdout.isatty():
        # Some browsers' commands return only when their window closes.
        Thread(target=webbrowser.open, args=[_page_leading_to(address, console.log.parent)], daemon=True).start()


def _page_leading_to(address: str, private_folder: Path) -> str:
    """Every user can read the browser's command line, so the key must not be on it."""
    page = private_folder / "console.html"
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">', encoding="utf-8")
    return page.as_uri()
