"""The command line. It parses, calls the library and prints.

A command imports the library only when it runs, so that help comes at once.
"""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer

import mnarimpute
from mnarimpute.cli import terminal
from mnarimpute.cli.commands import demo, explore, inspect, plan, run, screen
from mnarimpute.cli.options import FLAG, takes
from mnarimpute.cli.pooling import pool
from mnarimpute.errors import DoubtError, MnarImputeError, MnarImputeWarning
from mnarimpute.phrases import counted

# Some versions of typer bring their own copy of click, and none exports this class.
_UsageError: Any = next(c for c in typer.BadParameter.__mro__ if c.__name__ == "UsageError")

app = typer.Typer(
    add_completion=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, inspect, run, pool, screen, plan, explore):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(
    version: Annotated[bool, takes(FLAG, "Show the version.", "--version")] = False,
) -> None:
    """Impute a survey's nonrespondents, and see how far conclusions move if they differ.

    \b
    Start with:
      mnarimpute demo
      mnarimpute inspect survey.csv
      mnarimpute run survey.csv --out results
    """
    if version:
        typer.echo(f"mnarimpute {mnarimpute.__version__}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot spell
        sys.stdout.reconfigure(errors="backslashreplace")
    earlier = signal.signal(signal.SIGTERM, _terminate)  # so drafts are removed
    try:
        with warnings.catch_warnings(action="always", category=MnarImputeWarning):
            once = cache(terminal.remark)
            warnings.showwarning = lambda message, *_, **__: once("Warning", str(message))
            status = _status(arguments)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    if status == 130:
        terminal.remark("Stopped", "interrupted before the end.")
    return status


class Terminated(KeyboardInterrupt):
    """A plain KeyboardInterrupt, once through a library's `exec`, makes Python exit by SIGINT."""


def _terminate(number: int, frame: object) -> None:
    raise Terminated


def _status(arguments: list[str]) -> int:
    try:
        return typer.main.get_command(app).main(arguments, "mnarimpute", standalone_mode=False) or 0
    except _UsageError as error:
        command = error.ctx.command_path if error.ctx else "mnarimpute"
        terminal.remark("Error", f"{error.format_message()} See '{command} --help'.")
        return 2
    except KeyboardInterrupt:
        return 130
    except DoubtError as error:
        terminal.remark(
            "Error",
            f"The table leaves {counted(len(error.doubts), 'doubt')} that only you can settle. Add "
            "the options of the right reading, or edit the study that 'mnarimpute inspect' writes.",
        )
        sys.stderr.writelines(f"{line}\n" for line in terminal.doubt_lines(error.doubts))
    except MnarImputeError as error:
        terminal.remark("Error", str(error))
    except MemoryError:
        terminal.remark("Error", "Memory ran out. Use fewer columns, or a smaller --m.")
    except OSError as error:
        terminal.remark("Error", f"{error.strerror or error}.")
    except Exception as error:
        if os.environ.get("MNARIMPUTE_TRACEBACK"):
            raise
        terminal.remark(
            "Error",
            f"{type(error).__name__}: {error}. This is a fault in mnarimpute. To see where, run "
            "again with MNARIMPUTE_TRACEBACK=1.",
        )
    return 1
