"""Running a stage on values that are made to a recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from typedflow.core.translate.to_schema import schema_of
from typedflow.schema.errors import LimitError
from typedflow.schema.nodes import Record, Schema
from typedflow.verification.examples import Maker, Unmakeable, ValueKind
from typedflow.verification.failures import StageFailure
from typedflow.verification.places import Place
from typedflow.verification.restoring import Surroundings
from typedflow.verification.seedings import ORDINARY, Seeding
from typedflow.verification.sizes import Sizes
from typedflow.verification.trial import Trial


@dataclass(frozen=True)
class Recipe:
    """How the input of one attempt is made. `Maker` says what the first three fields mean."""

    values: ValueKind = ValueKind.USUAL
    lean: bool = False
    dtype: str = ""
    resized: Mapping[str, int] = field(default_factory=dict)
    # For a collator: other sizes for its first sample.
    first_resized: Mapping[str, int] = field(default_factory=dict)
    seeding: Seeding = ORDINARY[0]
    # Some of torch's losses do not check their ids, and a large one ends the process.
    runs_models: bool = True


@dataclass(frozen=True)
class Subject:
    """The stage under test, and the type from which its input is made."""

    place: Place
    schema: Schema
    stated: Mapping[str, int]
    # The sizes that the pipeline's types give, which no guess may equal.
    fixed: set[int]
    surroundings: Surroundings

    def attempt(self, recipe: Recipe, thorough: bool = True) -> "Attempt":
        sizes = Sizes(self.stated, self.fixed, recipe.resized)
        count = sizes.batch if self.place.collates else None
        sample = self.place.item_of(self.schema)
        makers = [
            Maker(sizes, at, recipe.values, recipe.lean, recipe.dtype)
            for at in range(1 if count is None else count)
        ]
        values = [maker.value_of(sample) for maker in makers]
        if recipe.first_resized:
            other = Sizes(self.stated, self.fixed, {**sizes.used, **recipe.first_resized})
            maker = Maker(other, 0, recipe.values, recipe.lean, recipe.dtype)
            values[0] = maker.value_of(sample)
        if isinstance(sample, Record) and sample.fields.get("index") == schema_of(int):
            # The samples of a batch then get draws of their own.
            values = [{**each, "index": 1 + at} for at, each in enumerate(values)]
        trial = Trial(self.place, self.surroundings, thorough, recipe.seeding, recipe.runs_models)
        trial.run(values[0] if count is None else values, made_up=True)
        return Attempt(self, recipe, sizes, any(maker.had_choice for maker in makers), trial)


@dataclass(frozen=True)
class Attempt:
    """A trial on made-up values, with all that is needed to vary them."""

    subject: Subject
    recipe: Recipe
    sizes: Sizes
    # Whether a lean recipe would give another value.
    had_choice: bool
    trial: Trial

    @property
    def failure(self) -> StageFailure | None:
        return self.trial.failure

    def passes(self, place: Place) -> bool:
        return place in self.trial.reached and not (self.failure and self.failure.place is place)

    def varied(self, *, thorough: bool = False, **changes: Any) -> "Attempt | None":
        """Another attempt, which keeps the sizes that are not `resized`. None if no such value exists."""
        changes["resized"] = {**self.sizes.used, **changes.get("resized", {})}
        try:
            return self.subject.attempt(replace(self.recipe, **changes), thorough)
        except (LimitError, Unmakeable):
            return None
