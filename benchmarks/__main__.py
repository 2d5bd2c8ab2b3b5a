"""Run the benchmarks: every module of this folder that has a `measure` function, or those named."""

import importlib
from pathlib import Path

import click

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef measure(" in path.read_text())


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--scale", default=1.0, help="Shrink the data for a quick look. Targets are stated for 1.")
def main(names: tuple[str, ...], scale: float) -> None:
    for name in names or NAMES:
        click.secho(name, bold=True)
        for figure in importlib.import_module(f"benchmarks.{name}").measure(scale):
            click.echo(f"  {figure}")


if __name__ == "__main__":
    main()
