"""The stages that make a model's histories and targets of a sample's windows of time steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.schema import dtypes
from typedflow.schema.axes import ANY_AXES, Axis, fixed, named
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.errors import CheckError
from typedflow.schema.nodes import TENSOR, Array, Record
from typedflow.schema.records import require_free, tensors_at
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.stages.rows import tensor_at
from typedflow.surrogate.missing import Missing

# The axis of time steps. It lies before the channels, with rows or without, in a sample and in a batch.
TIME_AXIS = -2


class SplitWindows(KeyStage[()]):
    """Cuts windows in two. `outputs` keep their horizon, and each key of `sources` gets a history."""

    writes_through_torch_only = True

    def __init__(
        self, sources: Mapping[str, str], outputs: Sequence[str], history: int, horizon: int
    ) -> None:
        super().__init__()
        self.sources, self.outputs = dict(sources), tuple(outputs)
        self.history, self.horizon = history, horizon

    def __call__(self, sample: AnyRecord, /) -> Any:
        windows = {key: tensor_at(sample, key) for key in self.sources.values()}
        for key, window in windows.items():
            if window.shape[TIME_AXIS:-1] != (length := self.history + self.horizon,):
                raise failure(
                    f"{quoted(key)} has the shape {list(window.shape)}, but must keep its {length} "
                    "time steps."
                )
        cut = {key: windows[source][..., : self.history, :] for key, source in self.sources.items()}
        return edited(sample, cut | {key: windows[key][..., self.history :, :] for key in self.outputs})

    def _declared_contract(self) -> Contract:
        return Edits((_Splits(self.sources, self.outputs, self.history, self.horizon),), on_tensors=True)


@dataclass(frozen=True)
class _Splits(Effect):
    sources: Mapping[str, str]
    outputs: tuple[str, ...]
    history: int
    horizon: int

    def use(self, record: Record) -> KeyUse:
        windows = tuple(dict.fromkeys(self.sources.values()))
        return KeyUse(windows, windows, tuple(key for key in self.sources if key not in windows))

    def apply(self, record: Record, edge: Edge) -> Record:
        use = self.use(record)
        wanted = Array(TENSOR, dtypes.FLOAT, (ANY_AXES, fixed(self.history + self.horizon), Axis()))
        windows = tensors_at(record, use.reads, edge, wanted)
        require_free(record, use.adds)

        def part(key: str, steps: Axis) -> Array:
            shape = windows[key].shape or ()
            is_known = len(shape) > 1 and not any(axis.variadic for axis in shape[TIME_AXIS:])
            cut = (*shape[:TIME_AXIS], steps, shape[-1]) if is_known else None
            return windows[key].changed(shape=cut, delta_mark=False)

        cut = {key: part(source, named("history", self.history)) for key, source in self.sources.items()}
        return record.edited(cut | {key: part(key, named("horizon", self.horizon)) for key in self.outputs})


class Noise(NamedTuple):
    keys: tuple[str, ...]
    """Histories of one output at the same rows, which get the same noise."""
    spread: tuple[float, ...]
    """The standard deviation: one, or one for each channel."""
    logscale: bool
    """Whether it is added to `sign(x) * log1p(abs(x))`."""


class HistoryNoise(KeyStage[()]):
    """Adds normal noise to every value of the histories, so that a model learns to mend its own errors."""

    augments = True
    writes_through_torch_only = True
    _inverse_restores = False

    def __init__(self, noises: Sequence[Noise]) -> None:
        super().__init__()
        self.noises = tuple(noises)

    def __call__(self, sample: AnyRecord, /) -> Any:
        # Torch draws normal values twice as fast as NumPy.
        generator, noisy = torch.Generator().manual_seed(int(self.rng().integers(1 << 63))), {}
        for keys, spread, logscale in self.noises:
            # One time step after another, as files hold a window.
            shape = tensor_at(sample, keys[0]).movedim(TIME_AXIS, 0).shape
            noise = torch.randn(shape, generator=generator, dtype=torch.float32).movedim(0, TIME_AXIS)
            noise *= torch.tensor(spread)
            for key in keys:
                x = tensor_at(sample, key)
                x = (x.sign() * x.abs().log1p() if logscale else x) + noise.to(x)
                noisy[key] = x.sign() * x.abs().expm1() if logscale else x
        return edited(sample, noisy)

    def inverse(self, record: AnyRecord) -> AnyRecord:
        """The noise stays: a model was given these histories."""
        return record

    def _declared_contract(self) -> Contract:
        return Edits((_Perturbs(tuple(key for each in self.noises for key in each.keys)),), on_tensors=True)


@dataclass(frozen=True)
class _Perturbs(Effect):
    items: tuple[str, ...]

    def use(self, record: Record) -> KeyUse:
        return KeyUse(self.items, self.items, by_key=True)

    def apply(self, record: Record, edge: Edge) -> Record:
        tensors_at(record, self.items, edge)
        return record


class TakeDeltas(KeyStage[()]):
    """Replaces each state of an output by its change from the one before, starting from its history."""

    writes_through_torch_only = True

    def __init__(self, histories: Mapping[str, str]) -> None:
        super().__init__()
        self.histories = dict(histories)

    def __call__(self, sample: AnyRecord, /) -> Any:
        deltas = {}
        for key, history in self.histories.items():
            # With the time steps first, nothing is transposed where they lie so in memory.
            states, past = (tensor_at(sample, each).movedim(TIME_AXIS, 0) for each in (key, history))
            deltas[key] = states.diff(dim=0, prepend=past[-1:]).movedim(0, TIME_AXIS)
        return edited(sample, deltas)

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The states that the deltas lead to. It needs their histories."""
        states = {}
        for key in [key for key in self.histories if key in record]:
            if (history := self.histories[key]) not in record:
                raise CheckError(
                    f"{quoted(key)} holds deltas, so `inverse` needs {quoted(history)} to make states of "
                    "them. Give it beside the outputs, as the batch has it."
                )
            deltas, past = tensor_at(record, key), tensor_at(record, history)
            _require_same_rows(key, deltas, history, past)
            states[key] = past[..., -1:, :].to(deltas.device) + deltas.cumsum(TIME_AXIS)
        return edited(record, states)

    def _declared_contract(self) -> Contract:
        return Edits((_Differences(self.histories),), on_tensors=True)


@dataclass(frozen=True)
class _Differences(Effect):
    histories: Mapping[str, str]

    def use(self, record: Record) -> KeyUse:
        return KeyUse((*self.histories, *self.histories.values()), tuple(self.histories))

    def apply(self, record: Record, edge: Edge) -> Record:
        states = tensors_at(record, self.use(record).reads, edge)
        return record.edited({key: states[key].changed(delta_mark=True) for key in self.histories})


class WindowParts:
    """Joins histories and targets into windows for one `inverse`, and cuts them apart again afterwards.

    The config's steps saw whole windows, so their inverses need those. NaN stands for a part that is not
    given, and shows where an inverse has needed it.
    """

    def __init__(self) -> None:
        # For each window, its parts that were given: their keys, their time steps and their values.
        self._parts: dict[str, list[tuple[str, slice, Tensor]]] = {}

    def joined(self, split: SplitWindows, record: AnyRecord) -> dict[str, Any]:
        windows, length = {}, split.history + split.horizon
        places = [(key, source, slice(0, split.history)) for key, source in split.sources.items()]
        places += [(key, key, slice(split.history, length)) for key in split.outputs]
        for key, source, steps in places:
            # A history that could not be undone is left out, so that the outputs still can be.
            if key not in record or (key != source and isinstance(record[key], Missing)):
                continue
            part = tensor_at(record, key)
            if part.shape[TIME_AXIS:-1] != (count := steps.stop - steps.start,):
                raise CheckError(
                    f"{quoted(key)} has the shape {list(part.shape)}, but must have an axis of {count} "
                    "time steps before its channels, as in a batch."
                )
            self._parts.setdefault(source, []).append((key, steps, part))
        for source, parts in self._parts.items():
            (first, start, past), (last, end, like) = parts[0], parts[-1]
            _require_same_rows(last, like, first, past)
            given = torch.cat([part.to(like.device) for _, _, part in parts], TIME_AXIS)
            windows[source] = pad(given, (0, 0, start.start, length - end.stop), value=torch.nan)
        return edited(record, windows, [key for parts in self._parts.values() for key, _, _ in parts])

    def cut(self, record: AnyRecord) -> dict[str, Any]:
        cut = {}
        for source, parts in self._parts.items():
            for key, steps, given in parts:
                cut[key] = part = record[source][..., steps, :].to(given.device)
                if parts[1:] or isinstance(part, Missing) or given.isnan().any() or not part.isnan().any():
                    continue
                cut[key] = Missing.of(
                    part,
                    key,
                    f"Undoing the transforms gives NaN for {quoted(key)}, as it would if they needed the "
                    "whole window. Give the outputs and their histories together, as the batch has them.",
                )
        return edited(record, cut, self._parts)


def _require_same_rows(key: str, values: Tensor, history: str, past: Tensor) -> None:
    if (
        values.ndim != past.ndim
        or values.shape[:TIME_AXIS] + values.shape[-1:] != past.shape[:TIME_AXIS] + past.shape[-1:]
    ):
        raise CheckError(
            f"{quoted(key)} has the shape {list(values.shape)}, and {quoted(history)} {list(past.shape)}. "
            "They may differ only in their number of time steps, which is the axis before the channels."
        )
