"""The `srm` command. Each command imports the simulator itself, so that --help is instant."""

import sys

import typer

from srm_cli import conversion, demo, hardware, regions, running, simulation
from srm_cli.file_options import with_file_options

app = typer.Typer(
    help="Exact simulation of spiking networks, and exact conversion of ReLU networks to them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    conversion.convert,
    conversion.verify,
    running.run,
    simulation.simulate,
    running.info,
    hardware.export,
    hardware.report,
    regions.regions,
):
    app.command()(with_file_options(command))


def main() -> None:
    """Run the command. A refusal is printed without a traceback."""
    try:
        app()
    except Exception as error:
        from srm import SRMError

        if not isinstance(error, SRMError | OSError | MemoryError):
            raise
        sys.exit(f"error: {error or 'out of memory'}")
