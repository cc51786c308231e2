"""The entry point: finds the command, and turns its failure into a message and an exit code."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from agentrun_command.output import FAILURE, SUCCESS, note
from agentrun_core.errors import WorkflowError

COMMANDS = (
    *("demo", "run", "test", "dry-run", "validate", "inspect", "pin", "diff", "compat"),
    *("compile", "schema", "init", "deploy", "status", "reconcile"),
)
"""Each is the `command` of its module in `commands`: a function or an App."""


def _version() -> str:
    from importlib.metadata import version

    return version("agentrun-prefect")


def _app(arguments: list[str]) -> App:
    app = App(
        name="agentrun",
        help="Run, check and test Workflow v2 documents.",
        version=_version,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        help_format="markdown",
    )
    chosen = [name for name in COMMANDS if arguments[:1] == [name]]
    for name in chosen or COMMANDS:
        module = f"agentrun_command.commands.{name.replace('-', '_')}"
        app.command(import_module(module).command, name=name)
        app[name].sort_key = COMMANDS.index(name)
    return app


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale
    try:
        status = _app(arguments)(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        note(f"error: {error}\nSee `agentrun --help`.")
    except WorkflowError as error:
        note(f"error: {error}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has gone
    except OSError as error:
        note(f"error: {error}")
    except KeyboardInterrupt:
        note("interrupted")
    else:
        return status if isinstance(status, int) else SUCCESS
    return FAILURE
