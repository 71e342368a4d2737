"""What the Python side of the server gives to a config, and what it gets of one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.schema.nodes import Array, Record, Schema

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

    @property
    def rollouts(self) -> Record:
        """The predictions, with any number of time steps."""
        return self.predictions.edited(
            {key: _with_any_time_steps(each) for key, each in self.predictions.fields.items()}
        )

    @property
    def sample_without_targets(self) -> Record:
        """In time, an output keeps the time steps of its history."""
        outputs = self.predictions.fields
        kept = {key: each for key, each in self.rollouts.fields.items() if each != outputs[key]}
        return self.sample.edited(kept, dict.fromkeys(outputs, "left out by targets=False"))

    @property
    def records(self) -> tuple[Record, ...]:
        return self.sample, self.batch, self.predictions, self.rollouts, self.sample_without_targets


def _with_any_time_steps(value: Schema) -> Schema:
    if not (isinstance(value, Array) and value.shape):
        return value
    return value.changed(
        shape=tuple(replace(axis, size=None) if axis.is_time else axis for axis in value.shape)
    )
