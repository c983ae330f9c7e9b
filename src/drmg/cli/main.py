"""The `drmg` command. Its modules import the library inside their functions, so that help answers at once."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import drmg
from drmg.cli import certify, evaluate, games, learn, report, reproduce, solve, stress, sweep
from drmg.cli.printing import note
from drmg.cli.wording import in_flags
from drmg.model.errors import DrmgError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(learn.learn)
app.command()(solve.solve)
app.command()(evaluate.evaluate)
app.command()(sweep.sweep)
app.command()(report.report)
app.command()(reproduce.reproduce)
app.command()(stress.stress)
app.command()(certify.certify)
app.command()(games.games)


# Typer's own --help is None when absent, and checking that would double the time of every command's help.
@app.callback(invoke_without_command=True, add_help_option=False)
def _about(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    asks_help: Annotated[bool, typer.Option("-h", "--help", help="Show this message and exit.")] = False,
) -> None:
    """Learn, solve and check distributionally robust Markov games.

    Try: drmg learn intersection --tv 0.1
    """
    if version or asks_help:
        print(f"drmg {drmg.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="drmg")
    except DrmgError as error:
        note(f"Error: {in_flags(str(error))}")
        sys.exit(1)
