"""What the Python side of the server gives to a config, and what it gets of one."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.schema.nodes import Record

# The user's own steps by name; None if a module of them cannot be read.
# It may be slow, so it is called only where they matter.
OwnSteps: TypeAlias = Callable[[], Mapping[str, DeclaredStep] | None]


class ConfigRecords(NamedTuple):
    # What `open_dataset`, `AeroMultistagePipeline` and `predict` give.
    sample: Record
    batch: Record
    predictions: Record
    # The config, and the files that it names, whether they exist yet or not.
    files: tuple[Path, ...]
