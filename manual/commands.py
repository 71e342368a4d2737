"""The page of the commands and their flags, from what `--help` says."""

from collections import Counter
from enum import Enum
from typing import Any

import typer

from manual.markdown import page, table
from typedflow.cli import application


def commands_page() -> str:
    commands = typer.main.get_group(application()).commands
    uses = Counter(_row(each) for command in commands.values() for each in command.params)
    shared = [row for row, count in uses.items() if count > 2]
    blocks = [
        "Run them as `typedflow COMMAND` or `python -m typedflow COMMAND`. Each exits with 0 for success,\n"
        "1 for a finding or a bad input, and 2 for a wrong call. Several take these:",
        table(("Argument", "Meaning"), shared),
    ]
    for name, command in commands.items():
        shown = [each for each in command.params if not getattr(each, "hidden", False)]
        in_usage = [each for each in shown if _row(each) in shared or each.required or not _is_option(each)]
        usage = " ".join(["typedflow", name, *map(_usage, in_usage)])
        blocks += [f"## {name}", f"`{usage}`", command.help or ""]
        if rows := [row for row in map(_row, shown) if row not in shared]:
            blocks.append(table(("Argument", "Meaning"), rows))
    return page("Commands", "the help texts in typedflow/cli/", *blocks)


def _is_option(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


def _usage(parameter: Any) -> str:
    if not _is_option(parameter):
        return str(parameter.metavar)
    flag = min(parameter.opts, key=len)
    return f"{flag} {parameter.metavar}" if parameter.required else f"[{flag}]"


def _row(parameter: Any) -> tuple[str, str]:
    about, default = parameter.help or "", parameter.default
    if not _is_option(parameter):
        return f"`{parameter.metavar}`", about
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    if isinstance(default, Enum):
        about += f" One of {', '.join(f'`{each.value}`' for each in type(default))}."
    elif not parameter.is_flag:
        flags += f" {parameter.metavar or 'N'}"
    return f"`{flags}`", about + (
        f" Default: `{default}`." if default not in (None, "") and not parameter.is_flag else ""
    )
