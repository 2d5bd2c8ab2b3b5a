"""The `guacs` command. Each part registers its commands as entry points, so the service never imports its clients."""

from importlib.metadata import entry_points
from typing import Any

import click

from guacs.protocol.errors import GuacsError

_COMMANDS = "guacs.commands"


class _MountedCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(entry_points(group=_COMMANDS).names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next((entry.load() for entry in entry_points(group=_COMMANDS, name=cmd_name)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GuacsError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error


@click.group(cls=_MountedCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="guacs")
def main() -> None:
    """Usage accounting for grids and clusters that belong to different institutions."""
