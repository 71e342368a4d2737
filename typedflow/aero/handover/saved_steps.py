"""A config's step as plain data, and the way back, which runs only the classes that it is offered."""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from pydantic import ConfigDict, Field, JsonValue

from typedflow.aero.config.steps import BUILT_IN, Offer, Offered, StepConfig, parameters_of
from typedflow.core.stage import Stage, configuration
from typedflow.data.stamps import Stamp, stamp_of
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.base import ConfigModel


class SavedStep(ConfigModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    stage: str
    is_built_in: bool
    """The name alone does not tell, as a user's class may have that of a built-in one."""
    arguments: dict[str, JsonValue]
    """As the config gives them."""
    opaque: tuple[str, ...]
    """The arguments that are no plain data."""
    settings: dict[str, JsonValue]
    """What the stage was built with besides: its defaults, or what a ready-made stage holds."""
    arrays: dict[str, Stamp]
    """Stamps of the tensors, arrays and modules that a user's stage holds, such as random weights."""
    numbers: dict[str, Stamp] = Field(default_factory=dict)
    """Stamps of the plain numbers that a user's stage held when it was built."""

    @classmethod
    def of(cls, step: StepConfig) -> Self:
        author = step.author
        is_built_in = type(author) is BUILT_IN.get(step.stage) and not step.is_ready_made
        arguments = _plain_entries(step.arguments)
        if is_built_in:
            # Built-in steps take a list in place of any other collection.
            arguments = json.loads(step.describe()) | arguments
            del arguments["stage"]
        held = configuration(author) if hasattr(author, "__dict__") else {}
        parameters = parameters_of(type(author))
        if step.is_ready_made:
            settings = {key: held[key] for key in parameters if key in held}
        else:
            settings = {key: each.default for key, each in parameters.items() if key not in step.arguments}
        return cls(
            stage=step.stage,
            is_built_in=is_built_in,
            arguments=dict(sorted(arguments.items())),
            opaque=tuple(sorted(step.arguments.keys() - arguments.keys())),
            settings=_plain_entries(settings),
            arrays={key: stamp for key, each in held.items() if (stamp := _stamp_of_arrays(each))},
            numbers={} if is_built_in else step.first_numbers,
        )

    def meaning(self) -> dict[str, JsonValue]:
        """Equal for steps that do the same, with their defaults spelt out or not."""
        given = {**self.settings, **self.arguments, **self.arrays}
        # A default of None may be one that a later release has added.
        return {"stage": self.stage} | {
            key: given[key] for key in sorted(given) if key != "name" and given[key] is not None
        }

    def other_numbers(self, other: Self) -> list[str]:
        """The attributes that differ. One that only one step has is a change of code, and is left out."""
        return [key for key, stamp in self.numbers.items() if other.numbers.get(key, stamp) != stamp]

    def built_from(self, offered: Mapping[str, Offered]) -> StepConfig:
        name = quoted(self.stage)
        if not self.is_built_in and self.stage not in offered:
            raise ConfigError(
                f"The model was trained with the step {name}, and a state holds no code."
                f"{did_you_mean(self.stage, offered)} Import it, and give stages=[{self.stage}]."
            )
        if self.opaque:
            raise ConfigError(
                f"The step {name} got {listed(self.opaque)} as objects that a state cannot hold. Build the "
                "pipeline from its config, and call predict(model, pipeline, sample)."
            )
        own = [] if self.is_built_in else [offered[self.stage]]
        with Offer(own).made():
            step = StepConfig.model_validate({**self.arguments, "stage": self.stage})
        rebuilt = self.of(step)
        then, now = self.meaning(), rebuilt.meaning()
        changed = [key for key in then if then[key] != now.get(key)] or self.other_numbers(rebuilt)
        if own and changed:
            raise ConfigError(
                f"The step {name} has other {listed(changed)} than in training, so the model would get other "
                "inputs. Give the stage as it was then. Random weights need a seed among its arguments."
            )
        return step


def _plain_entries(values: Mapping[str, object]) -> dict[str, Any]:
    """The entries that JSON can hold, with lists for tuples."""
    return {key: json.loads(json.dumps(value)) for key, value in values.items() if is_plain(value)}


def is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(type(key) is str and is_plain(each) for key, each in value.items())
    return (
        value is None
        or type(value) in (bool, int, str)
        or (isinstance(value, float) and not math.isnan(value))
    )


def _stamp_of_arrays(value: object, depth: int = 6) -> Stamp | None:
    """A stamp of all arrays within a value. `depth` ends the search, as containers may hold each other."""
    if isinstance(value, torch.Tensor):
        value = (
            value.detach().to_dense().cpu().resolve_conj().contiguous().reshape(-1).view(torch.uint8).numpy()
        )
    if isinstance(value, np.ndarray):
        return None if value.dtype.hasobject else stamp_of(zlib.crc32(value.tobytes()))
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    elif isinstance(value, Stage):
        value = configuration(value)
    if isinstance(value, Mapping):
        value = [*value.values()]
    members = value if depth and isinstance(value, list | tuple) else ()
    stamps = [stamp for each in members if (stamp := _stamp_of_arrays(each, depth - 1))]
    return stamp_of(stamps) if stamps else None
