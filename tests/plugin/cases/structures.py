"""The generated batches of a grid in time, with deltas and with states."""

from typing import Annotated, TypedDict

import delta_schemas as deltas
import state_schemas as states
from jaxtyping import Float
from torch import Tensor, nn
from typedflow import Delta, State, source, stage
from typedflow.aero import AeroConfig, AeroMultistagePipeline, rollout
from typedflow.stages import RenameKeys


class Either(TypedDict):
    target: Float[Tensor, "b c t *grid"]


class Changes(TypedDict):
    target: Annotated[Float[Tensor, "b 1 t x y"], Delta()]


class States(TypedDict):
    target: Annotated[Float[Tensor, "b 1 t x y"], State()]


class ChannelsLast(TypedDict):
    target: Float[Tensor, "b t x y c"]


@stage
def loss(batch: states.Batch) -> Tensor:
    return batch["volume_u_target"]


rename = RenameKeys({"volume_u_target": "target"})


def the_batch_of_another_target() -> None:
    _ = source(deltas.Batch) >> loss  # static: typedflow-delta, a delta is taken for a state


def a_delta_for_a_state() -> None:
    (source(deltas.Batch) >> rename).expect(States)  # static: typedflow-delta, a delta is taken for a state


def a_state_for_a_delta() -> None:
    (source(states.Batch) >> rename).expect(Changes)  # static: typedflow-delta, a state is taken for a delta


def another_layout() -> None:
    (source(states.Batch) >> rename).expect(ChannelsLast)  # static: typedflow-layout


def twin() -> None:
    _ = (
        source(states.Batch) >> loss,
        (source(deltas.Batch) >> rename).expect(Changes),
        (source(states.Batch) >> rename).expect(States),
        (source(deltas.Batch) >> rename).expect(Either),
    )


def stepper(volume_u_history: Tensor) -> dict[str, Tensor]:
    return {"volume_u": volume_u_history}


def of_changes(batch: Changes) -> dict[str, Tensor]:
    return {"volume_u": batch["target"]}


def rolled_out(config: AeroConfig, sample: deltas.Sample) -> None:
    pipeline = AeroMultistagePipeline(config, deltas.Sample, deltas.Batch)
    rollout(stepper, pipeline, sample, steps=3)
    rollout(of_changes, pipeline, sample, steps=3)  # static: arg-type


Change = Annotated[Float[Tensor, "b 1 t x y"], Delta()]


class Persistence(nn.Module):
    def forward(self, history: Tensor) -> Annotated[Float[Tensor, "b 1 t x y"], State()]:
        return history


class Stepper(nn.Module):
    def forward(self, history: Tensor) -> Changes:
        return {"target": history}


def error_of_changes(predicted: Change) -> Tensor:
    return predicted


def error_of_states(predicted: Annotated[Float[Tensor, "b 1 t x y"], State()]) -> Tensor:
    return predicted


def compared(keep: Persistence, step: Stepper, history: Tensor) -> None:
    error_of_changes(keep(history))  # static: typedflow-delta, a state is taken for a delta
    error_of_states(keep(history))
    outputs = step(history)
    error_of_states(outputs["target"])  # static: typedflow-delta, a delta is taken for a state
    error_of_changes(outputs["target"])


def converted(keep: Persistence, history: Tensor) -> None:
    error_of_changes(keep(history) - history)
    first = keep(history)
    first -= history
    error_of_changes(first)
    second = keep(history)
    second.sub_(history)
    error_of_changes(second)
    third = keep(history)
    third[:] = 0
    error_of_changes(third)
