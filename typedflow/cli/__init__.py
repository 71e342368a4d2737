"""The `typedflow` command."""

import importlib
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from typedflow.cli import commands
from typedflow.schema.errors import TypedflowError, TypedflowWarning

__all__ = ["main"]

# Each is a module of `commands`. Within a job, they stand in the order in which a user needs them.
_COMMANDS_BY_JOB = {
    "Get started": ("demo", "init"),
    "Check code and configs": ("check", "generate", "schema", "lsp"),
    "Look at pipelines and data": ("graph", "run", "preview", "audit"),
    "Prepare data": ("stats", "convert", "melodies"),
}


def application() -> typer.Typer:
    typedflow = typer.Typer(
        help="Typed dataflow pipelines, checked before any data is read.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for job, names in _COMMANDS_BY_JOB.items():
        for name in names:
            module = importlib.import_module(f"{commands.__name__}.{name}")
            typedflow.command(name, rich_help_panel=job)(module.command)
    return typedflow


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    """Each of our warnings once, without the line of source that Python would add."""
    shown, show_other = set[str](), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, TypedflowWarning):
            show_other(message, category, *place)
        elif str(message) not in shown:
            shown.add(str(message))
            print("TypedflowWarning:", *str(message).splitlines(), file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit: 0 for success, 1 for a finding or bad input, 2 for a wrong call."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Keys and names are any text, and a log may be ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _warnings_as_lines():
            application()(arguments, prog_name="typedflow")
    except (TypedflowError, OSError) as error:
        print(f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(1)
