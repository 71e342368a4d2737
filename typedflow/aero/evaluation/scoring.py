"""One case: its prediction beside its true values, and the little that is kept of them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.aero.evaluation.metrics import Errors, Sums
from typedflow.aero.forces import force
from typedflow.core.records import AnyRecord
from typedflow.core.tape import tape_of
from typedflow.data.faults import naming
from typedflow.data.tensors import check_finite, check_rows
from typedflow.schema.errors import CheckError, ConfigError, DataError, ExtrapolationError
from typedflow.schema.wording import listed, nearest_or_choices, quoted
from typedflow.specs.fields import SampleField
from typedflow.surrogate.pipeline import PlannedPipeline

Result = TypeVar("Result")
# `predict`, with all but the model settled.
Predict: TypeAlias = Callable[[Callable[[Any], Mapping[str, object]]], Mapping[str, Tensor]]


@dataclass(frozen=True, kw_only=True)
class ForceKeys:
    """The keys of the data spec from which `evaluate` integrates the force on each case, as `force` does."""

    pressure: str
    """The output that is the pressure."""
    normals: str
    """The key of the unit normals, which point into the fluid."""
    area: str
    """The key of the area that each row stands for."""
    shear: str | None = None
    """The output that is the fluid's pull on the wall, if there is one.

    OpenFOAM's `wallShearStress` is its negative, and so needs `scale: -1` in its source.
    """
    name: str = "force"
    """The force's key in the report."""

    @property
    def _outputs(self) -> list[str]:
        return [self.pressure] if self.shear is None else [self.pressure, self.shear]

    def _integral(self, outputs: Mapping[str, Tensor], geometry: Mapping[str, Tensor]) -> Tensor:
        """The force as `[1, time steps, dimensions]`, of values `[rows, time steps, width]`."""
        pressure, *shear = (outputs[key].transpose(0, 1) for key in self._outputs)
        normals, area = (
            geometry[key].transpose(0, 1).expand(len(pressure), -1, -1) for key in (self.normals, self.area)
        )
        return force(pressure.double(), normals, area, *shear)[None]


class Score(NamedTuple):
    """The errors of one output of one case, with the few values that a plot needs."""

    sums: Sums
    predicted: NDArray[np.float64]
    """`[rows, width]`: a few rows of a field, or a row for each time step of a global value."""
    true: NDArray[np.float64]
    left_out: int = 0

    @property
    def errors(self) -> Errors:
        return self.sums.errors()

    @classmethod
    def joined(cls, runs: Sequence[Self]) -> Self:
        """One score of those of consecutive ranges of time steps."""
        sums, predicted, true, left_out = zip(*runs, strict=True)
        return cls(Sums.joined(sums), np.concatenate(predicted), np.concatenate(true), max(left_out))


class ScoredCase(NamedTuple):
    name: str
    scores: Mapping[str, Score]
    outside: str | None
    """What of the case lies far outside the training range, if anything does."""
    persistence: "ScoredCase | None" = None
    one_step: "ScoredCase | None" = None
    times: NDArray[np.float64] | None = None
    """The time of each time step, if the scores are a rollout's."""


class Comparison(NamedTuple):
    """A case's outputs at all its rows. Each of `kept` marks the rows that no `Select` has left out."""

    predicted: Mapping[str, Tensor]
    true: Mapping[str, Tensor]
    kept: Mapping[str, Tensor]
    numbers: range = range(1)
    """Which of the case's time steps the values are at."""

    @property
    def steps(self) -> int:
        return len(self.numbers)


class Scorer:
    """Scores the predictions of one pipeline."""

    def __init__(
        self, pipeline: PlannedPipeline[Any, Any], weights: Sequence[str], forces: ForceKeys | None
    ) -> None:
        self._pipeline, self._fields, self._forces = pipeline, pipeline._plan.fields, forces
        self._weights: dict[str | None, str] = {}
        for key in weights:
            domain = self._declared("weights", key, self._fields, width=1).domain
            if self._weights.setdefault(domain, key) != key:
                raise ConfigError(f"weights: {listed([self._weights[domain], key])} are on one domain.")
        if forces is not None:
            self._check_force_keys(forces)
        geometry = [] if forces is None else [forces.normals, forces.area]
        self.needed = {key: self._fields[key] for key in (*weights, *geometry)}

    def compare(
        self, case: str, sample: AnyRecord, predicted: Mapping[str, Tensor], predict: Predict
    ) -> Comparison:
        """Pair a steady case's prediction with the truth. An output that a transform makes is in no file."""
        made = [key for key in predicted if key in self._pipeline._plan.steps.keys.made]
        if absent := [key for key in predicted if key not in sample and key not in made]:
            raise DataError(
                f"case {quoted(case)} lacks {listed(absent)}, so there is nothing to compare with. "
                "Open the data set with its targets, or use `predict`."
            )
        true = predict(self._echo(predicted, torch.clone)) if made else {}
        true = {key: true[key] if key in made else sample[key] for key in predicted}
        # A NaN stands for a row that was left out only if a model without NaN gives it too.
        gaps = [key for key, values in predicted.items() if self._fields[key].domain and values.isnan().any()]
        echoed = predict(self._echo(predicted, torch.nan_to_num)) if gaps else {}
        return Comparison(predicted, true, {key: ~echoed[key].isnan().all(1) for key in gaps})

    def scores(
        self, case: str, comparison: Comparison, given: Mapping[str, Tensor], dots: int
    ) -> dict[str, Score]:
        """`given` has the case's values of the keys that are `needed`. So many `dots` of a field are kept."""
        geometry = {}
        for key, field in self.needed.items():
            with naming(case, key):
                check_finite(values := given[key])
                geometry[key] = values.reshape(len(values), -1, field.width)
        check_rows(case, {**comparison.predicted, **geometry}, self._fields)
        scores = {key: self._score(case, key, comparison, geometry, dots) for key in comparison.predicted}
        if forces := self._forces:
            self._require_whole(forces, scores)
            predicted, true = (
                forces._integral(
                    {key: self._by_step(key, each, comparison) for key in forces._outputs}, geometry
                )
                for each in comparison[:2]
            )
            scores[forces.name] = Score(Sums.of(predicted, true), predicted[0].numpy(), true[0].numpy())
        return scores

    def _by_step(self, key: str, values: Mapping[str, Tensor], comparison: Comparison) -> Tensor:
        return values[key].detach().cpu().reshape(-1, comparison.steps, self._fields[key].width)

    def _score(
        self, case: str, key: str, comparison: Comparison, geometry: Mapping[str, Tensor], dots: int
    ) -> Score:
        field, kept = self._fields[key], comparison.kept.get(key, slice(None))
        predicted, true = (self._by_step(key, each, comparison) for each in comparison[:2])
        rows = len(true)
        with naming(case, key):
            compared = true if isinstance(kept, slice) else true.where(kept[:, None, None], 0)
            check_finite(compared if field.time_steps else compared[:, 0], comparison.numbers)
        predicted, true, weights = predicted[kept], true[kept], None
        if (weights_key := self._weights.get(field.domain)) is not None:
            with naming(case, weights_key):
                if (weights := geometry[weights_key][kept]).min() < 0 or not weights.any(0).all():
                    raise DataError("weights must be 0 or more, and not all 0. Name a key of areas.")
        # Evenly spread rows, whatever the order of the file's.
        shown = torch.linspace(
            0, len(true) - 1, min(len(true), dots if field.domain else 1), dtype=torch.float64
        ).long()
        few = (each[shown].flatten(0, 1).double().numpy() for each in (predicted, true))
        return Score(Sums.of(predicted, true, weights), next(few), next(few), rows - len(true))

    def _echo(self, keys: Iterable[str], seen: Callable[[Tensor], Tensor]) -> Callable[[Any], AnyRecord]:
        """A model that answers with the batch's targets, each passed through `seen`."""
        pipeline, names = self._pipeline, {key: key for key in keys}
        for entry in tape_of(pipeline, pipeline._edge, self._fields):
            names = {key: entry.use.name_after(name) for key, name in names.items()}
        return lambda batch: {key: seen(batch[name]) for key, name in names.items()}

    def _declared(
        self, option: str, key: str, choices: Mapping[str, SampleField], width: int, domain: str | None = None
    ) -> SampleField:
        fitting = [
            name
            for name, field in choices.items()
            if field.domain and field.width == width and domain in (None, field.domain)
        ]
        if key not in fitting:
            fix = nearest_or_choices(key, fitting)
            kind = "a field of the data spec" if choices is self._fields else "an output"
            raise ConfigError(
                f"{option}: {quoted(key)} is not {kind} with width {width}"
                f"{f' on {quoted(domain)}' if domain else ''}.{fix}"
            )
        return choices[key]

    def _check_force_keys(self, forces: ForceKeys) -> None:
        if not isinstance(forces, ForceKeys):
            raise ConfigError(f"forces takes ForceKeys(pressure=, normals=, area=), not {forces!r}.")
        fields, outputs = self._fields, self._pipeline._plan.outputs
        domain = self._declared("forces.pressure", forces.pressure, outputs, 1).domain
        dimensions = fields[f"{domain}_position"].width
        self._declared("forces.normals", forces.normals, fields, dimensions, domain)
        self._declared("forces.area", forces.area, fields, 1, domain)
        if forces.shear is not None:
            self._declared("forces.shear", forces.shear, outputs, dimensions, domain)
        if forces.name in outputs:
            raise ConfigError(f"{quoted(forces.name)} is an output. Give the ForceKeys another `name`.")

    @staticmethod
    def _require_whole(forces: ForceKeys, scores: Mapping[str, Score]) -> None:
        for key in forces._outputs:
            if key not in scores:
                raise CheckError(f"The force needs {quoted(key)}, but the model gives {listed(scores)}.")
            if count := scores[key].left_out:
                raise CheckError(
                    f"A Select leaves out {count:,} rows of {quoted(key)}, so the force would be that on a "
                    'part of the body. If it serves training only, list it under "augmentations". '
                    "Otherwise evaluate without `forces`."
                )


def within_range(run: Callable[[bool], Result], may_extrapolate: bool) -> tuple[Result, str | None]:
    """What `run(extrapolate)` gives, with what lies outside the training range, if anything does."""
    try:
        return run(False), None
    except ExtrapolationError as error:
        if not may_extrapolate:
            raise
        return run(True), str(error)


def dots_for_each(cases: int) -> int:
    """The plot of a field has about 20,000 rows, however many cases there are."""
    return math.ceil(20_000 / cases)
