"""Which values each stage is run on, and what becomes of a failure."""

import warnings
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn

from typedflow.core.runtime.copies import private_copy
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.errors import LimitError, TypedflowWarning
from typedflow.schema.nodes import Anything, Record, Schema, Tuple, Unknown
from typedflow.verification.examples import Maker, Unmakeable, is_exact
from typedflow.verification.failures import Failure, FaultKind
from typedflow.verification.places import Place
from typedflow.verification.report import Remark, VerificationError, VerificationReport
from typedflow.verification.restoring import Surroundings
from typedflow.verification.sizes import Sizes, checked_sizes, fixed_sizes, implied_sizes, written
from typedflow.verification.trial import Trial

_GIVE_EXAMPLE = "Give verify an example to have it judged"
_DECLARE = "Start the chain with source(Sample), or give verify an example"


class _Attempt(NamedTuple):
    maker: Maker
    failure: Failure | None
    reached: set[Place]


class Verifier:
    def __init__(self, stage: Stage[Any, Any], sizes: Mapping[str, int] | None) -> None:
        self._root = Place(stage, trace_of(stage))
        self._stated = implied_sizes(self._root.trace, checked_sizes(sizes))
        self._fixed = fixed_sizes(
            end for place in self._root.walk() for end in (place.takes, place.edge.output)
        )
        self._report = VerificationReport()
        self._surroundings = Surroundings()
        self._done: set[Place] = set()

    def report_on(self, example: Any) -> VerificationReport:
        with self._surroundings.restored(), warnings.catch_warnings(record=True) as caught:
            # What libraries say of made-up values, such as that they overflow, is of no use.
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", TypedflowWarning)
            if example is not None:
                self._try_example(example)
            # A failure, a filter or a false condition keeps the value from some stages, which get their own.
            for place in self._root.walk():
                if place not in self._done:
                    self._try_alone(place)
        unverified = self._report.unverified
        warned = [*self._report.warnings, *(Remark.at(None, str(each.message)) for each in caught)]
        return VerificationReport([*dict.fromkeys(unverified)], [*dict.fromkeys(warned)], self._report.sizes)

    def _try_example(self, example: Any) -> None:
        is_one_tuple = isinstance(self._root.item_of(self._root.takes), Tuple) or hasattr(example, "_fields")
        is_batch = isinstance(example, list) or (isinstance(example, tuple) and not is_one_tuple)
        if self._root.collates and not is_batch:
            example = [example, example]
        trial = Trial(self._root, self._report, self._surroundings)
        if failure := trial.run(private_copy(example), made_up=False):
            _raise(failure, "It ran on the given example.")
        self._done |= trial.reached

    def _try_alone(self, place: Place) -> None:
        """On a value of what arrives on its edge, or else of what the stage itself declares."""
        why = f"nothing declares its input. {_DECLARE}"
        for schema in sorted((place.edge.produced, place.takes), key=is_exact, reverse=True):
            if not _says_nothing(place.item_of(schema)):
                try:
                    return self._try(place, schema)
                except Unmakeable as error:
                    why = f"no input can be made for it, as {error}. {_GIVE_EXAMPLE}"
        if not place.children and not place.stage._passes_through:
            self._report.unverified.append(Remark.at(place.line, f"{place.name}: {why}."))
        return None

    def _try(self, place: Place, schema: Schema) -> None:
        attempt = self._attempt_twice(place, schema, lean=False)
        self._done |= attempt.reached
        self._report.sizes = attempt.maker.sizes.used | self._report.sizes
        if attempt.failure is None and attempt.maker.had_choice:
            attempt = self._attempt_twice(place, schema, lean=True)
            # Only a stage that declares its keys has said that it can do without the optional ones.
            if attempt.failure and not is_exact(attempt.failure.place.takes):
                return
        if attempt.failure:
            self._judge(place, schema, attempt.failure, attempt.maker)

    def _attempt_twice(self, place: Place, schema: Schema, lean: bool) -> _Attempt:
        """Values of either sign show more faults, but many right stages take positive ones only."""
        first = self._attempt(place, schema, lean=lean)
        if first.failure is None or not first.failure.may_pass_on_mild_values:
            return first
        second, guilty = self._attempt(place, schema, lean=lean, mild=True), first.failure.place
        if guilty not in second.reached:
            return first
        if second.failure and second.failure.place is guilty:
            return second if first.failure.may_come_from_values(first.maker.sizes) else first
        if first.failure.kind is FaultKind.BROKEN_INVERSE:
            self._excuse(
                first.failure, f"its inverse undoes it for small positive values only. {_GIVE_EXAMPLE}"
            )
        return second

    def _attempt(
        self, place: Place, schema: Schema, *, least: int = 0, lean: bool = False, mild: bool = False
    ) -> _Attempt:
        sizes = Sizes(implied_sizes(place.trace, self._stated), self._fixed, least)
        maker = Maker(sizes, lean=lean, mild=mild)
        value = maker.value_of(place.item_of(schema), sizes.batch if place.collates else None)
        trial = Trial(place, self._report, self._surroundings)
        return _Attempt(maker, trial.run(value, made_up=True), trial.reached)

    def _judge(self, place: Place, schema: Schema, failure: Failure, maker: Maker) -> None:
        has_gaps = schema is not place.edge.produced or not is_exact(schema)
        if has_gaps and failure.may_come_from_gaps:
            if failure.place is place:
                self._excuse(failure, "it fails on a guess at its input. Declare that in full")
            else:
                # It gets a value of its own.
                self._done -= set(failure.place.walk())
        elif excuse := self._excuse_for(place, schema, failure, maker):
            self._excuse(failure, excuse)
        else:
            at = f", with {written(maker.sizes.used)}" if maker.sizes.used else ""
            without = ", and without what is optional" if maker.lean else ""
            _raise(failure, f"It ran on made-up values{at}{without}.")

    def _excuse_for(self, place: Place, schema: Schema, failure: Failure, maker: Maker) -> str | None:
        """Why a failure may be no fault of the stage."""
        sizes = maker.sizes
        if failure.comes_from_machine:
            return "it needs a file, a device or memory that it does not get here"
        if failure.may_come_from_values(sizes):
            what = {
                FaultKind.NONFINITE: "lead to NaN or infinity",
                FaultKind.ASSERTION: "fail its own assertion",
            }
            return f"made-up values {what.get(failure.kind, 'make it fail')}. {_GIVE_EXAMPLE}"
        if failure.may_come_from_guesses(sizes) and not self._breaks_again(place, schema, failure, maker):
            return f"it fails at the guessed sizes {written(sizes.guessed)}. State them to have it judged"
        if failure.may_be_guarded_against and self._is_guarded(place):
            return f"it fails on made-up values, which an earlier stage held back. {_GIVE_EXAMPLE}"
        if "device" in str(failure.error) and (device := self._surroundings.device_of_models()):
            return f"a model is on {device}, and made-up values are on the CPU. {_GIVE_EXAMPLE}"
        return None

    def _is_guarded(self, place: Place) -> bool:
        earlier = takewhile(lambda each: each is not place, self._root.walk())
        return any(each.selects and (not each.children or place in each.walk()) for each in earlier)

    def _breaks_again(self, place: Place, schema: Schema, failure: Failure, maker: Maker) -> bool:
        """Whether a promise breaks at larger sizes too. A crop keeps it only on a large enough input."""
        if failure.kind is not FaultKind.BROKEN_PROMISE:
            return False
        least = 1 + max([*fixed_sizes([failure.place.edge.output]), *maker.sizes.guessed.values()])
        try:
            again = self._attempt(place, schema, least=least, lean=maker.lean, mild=maker.mild).failure
        except LimitError:
            return False
        return again is not None and (again.place, again.kind) == (failure.place, failure.kind)

    def _excuse(self, failure: Failure, why: str) -> None:
        self._report.unverified.append(Remark.at(failure.line, f"{failure.place.name}: {why}.\n{failure}"))


def _says_nothing(schema: Schema) -> bool:
    return isinstance(schema, Anything | Unknown) or (
        isinstance(schema, Record) and schema.open and not schema.fields
    )


def _raise(failure: Failure, circumstances: str) -> NoReturn:
    raise VerificationError(Remark.at(failure.line, f"{failure}\n{circumstances}")) from failure.error
