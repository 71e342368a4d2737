"""Which values each stage is run on, and what becomes of a failure."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from typedflow.core.runtime.copies import private_copy
from typedflow.core.selection import ShortensAxes
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.errors import TypedflowWarning
from typedflow.schema.nodes import Anything, Record, Schema, Tuple, Unknown, arrays_in
from typedflow.verification.attempts import Attempt, Recipe, Subject
from typedflow.verification.breaches import Breach
from typedflow.verification.examples import Unmakeable
from typedflow.verification.failures import FaultKind, StageFailure
from typedflow.verification.inquiry import GIVE_EXAMPLE, UNEQUAL, Inquiry, differs_by_sample
from typedflow.verification.places import Place
from typedflow.verification.properties.single_item import breaches_in
from typedflow.verification.report import Remark, VerificationError, VerificationReport
from typedflow.verification.restoring import Surroundings
from typedflow.verification.schema_parts import is_exact
from typedflow.verification.sizes import checked_sizes, fixed_sizes, implied_sizes, show_sizes, usual_sizes
from typedflow.verification.trial import Trial
from typedflow.verification.variations import Variations

_DECLARE = "Start the chain with source(Sample), or give verify an example"
_UNCOPIED = "it cannot be copied, so whether it keeps something of earlier items is untested"
# Two stages may want values that exclude each other.
_MOST_CURES = 4


class Verifier:
    def __init__(self, stage: Stage[Any, Any], sizes: Mapping[str, int] | None) -> None:
        self._root = Place(stage, trace_of(stage))
        given = checked_sizes(sizes)
        self._stated = _with_room_for_crops(self._root, implied_sizes(self._root.trace, given)) | given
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
            for place in self._root.walk():
                if not (place.keep_unused_copy() or place.intends("memory")):
                    self._report.unverified.append(Remark.at(place.line, f"{place.name}: {_UNCOPIED}."))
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
        trial = Trial(self._root, self._surroundings)
        trial.run(private_copy(example), made_up=False)
        if trial.failure:
            _raise(trial.failure, "It ran on the given example.")
        self._adopt(trial)
        with self._surroundings.evaluating():
            self._run_again(trial, None)
            self._note(breaches_in(trial, self._root, is_whole=True, checks_overflow=True))

    def _try_alone(self, place: Place) -> None:
        """Run a stage on a value of the type that arrives on its edge, or else of the type it declares."""
        why = f"nothing declares its input. {_DECLARE}"
        stated = implied_sizes(place.trace, self._stated)
        for schema in sorted((place.edge.produced, place.takes), key=is_exact, reverse=True):
            if not _says_nothing(place.item_of(schema)):
                try:
                    return self._try(Subject(place, schema, stated, self._fixed, self._surroundings))
                except Unmakeable as error:
                    why = f"no input can be made for it, as {error}. {GIVE_EXAMPLE}"
        if not place.children and not place.stage._passes_through:
            self._report.unverified.append(Remark.at(place.line, f"{place.name}: {why}."))
        return None

    def _try(self, subject: Subject) -> None:
        first = subject.attempt(Recipe())
        self._report.sizes = first.sizes.used | self._report.sizes
        attempt = self._settled(first)
        if attempt.failure is None and attempt.had_choice:
            lean = attempt.varied(thorough=True, lean=True)
            # Only a stage that declares its keys has said that it can do without the optional ones.
            if lean and (lean.failure is None or is_exact(lean.failure.place.takes)):
                self._settled(lean)
        users = {each for each in self._root.walk() if each.is_users and not each.is_model}
        is_whole = users <= attempt.trial.reached or (subject.place is self._root and not attempt.failure)
        with self._surroundings.evaluating():
            self._run_again(attempt.trial, attempt)
            self._note(breaches := [*breaches_in(attempt.trial, subject.place, is_whole)])
            doubted = (
                each.place for each in breaches if each.intent in ("mixed_samples", "randomness", "memory")
            )
            self._note(Variations(attempt, doubted).breaches())

    def _run_again(self, trial: Trial, attempt: Attempt | None) -> None:
        """Report a stage that fails on a second run, in evaluation mode. No property could fault it."""
        for place, item in (each for each in trial.items.items() if each[0].is_users):
            again = Trial(place, self._surroundings, thorough=False)
            again.run(private_copy(item), made_up=False)
            failure = again.failure
            if failure is None or failure.kind not in (FaultKind.CRASH, FaultKind.BROKEN_PROMISE):
                continue
            if not place.is_model:
                self._excuse(failure, "it fails when it gets the same item again, so no property is tested")
            elif attempt and (cause := Inquiry(attempt, failure, self._root).cause()):
                self._excuse(failure, f"in evaluation mode, {cause.excuse}")
            else:
                # A model that is only for training may say so, or give other outputs than it declares.
                is_slip = failure.is_mistake_in_code or failure.operation is not None
                # A replay would find the model in its own mode again, and pass.
                self._note([Breach.of(failure, "fails in evaluation mode.", is_slip)._replace(cause=None)])

    def _settled(self, attempt: Attempt) -> Attempt:
        """Judge each failure, and go on with values on which that stage passes, if some are found."""
        for cures_left in range(_MOST_CURES, -1, -1):
            self._adopt(attempt.trial)
            if (failure := attempt.failure) is None:
                break
            inquiry = Inquiry(attempt, failure, self._root)
            cause = inquiry.cure_by_choice() if cures_left else None
            if cause is None and self._has_gaps(attempt.subject) and inquiry.may_come_from_gaps:
                if failure.place is attempt.subject.place:
                    self._excuse(failure, "it fails on a guess at its input. Declare that in full")
                else:
                    # It gets a value of its own.
                    self._done -= set(failure.place.walk())
                break
            if (cause := cause or inquiry.cause()) is None:
                at = f", with {show_sizes(attempt.sizes.used)}" if attempt.sizes.used else ""
                without = ", and without what is optional" if attempt.recipe.lean else ""
                advice = f" {UNEQUAL}" if differs_by_sample(failure) else ""
                _raise(failure, f"It ran on made-up values{at}{without}.{advice}")
            if cause.excuse:
                self._excuse(failure, cause.excuse)
            # Odd values may fail a later stage, which then gets a value of its own.
            if cause.cure is None or (cause.excuse and cause.cure.failure):
                break
            attempt = cause.cure
        return attempt

    def _has_gaps(self, subject: Subject) -> bool:
        return subject.schema is not subject.place.edge.produced or not is_exact(subject.schema)

    def _adopt(self, trial: Trial) -> None:
        self._done |= trial.reached
        self._report.unverified += trial.unverified
        self._note(trial.witness.breaches)

    def _note(self, breaches: Iterable[Breach]) -> None:
        for breach in breaches:
            if breach.is_meant:
                continue
            if breach.is_fault:
                raise VerificationError(breach.remark) from breach.cause
            self._report.warnings.append(breach.remark)

    def _excuse(self, failure: StageFailure, why: str) -> None:
        self._report.unverified.append(Remark.at(failure.line, f"{failure.place.name}: {why}.\n{failure}"))


def _with_room_for_crops(root: Place, sizes: dict[str, int]) -> dict[str, int]:
    """The sizes, with a grid's axes so long that its crops and strides leave the usual or wanted ones."""
    for place in reversed([*root.walk()]):
        if isinstance(stage := place.stage, ShortensAxes):
            for spans in filter(None, (each.spans for each in arrays_in(place.edge.produced))):
                usual = usual_sizes(spans.axes[1:])
                sizes = sizes | {
                    axis: stage.size_before(axis, sizes.get(axis, size)) for axis, size in usual.items()
                }
    return sizes


def _says_nothing(schema: Schema) -> bool:
    return isinstance(schema, Anything | Unknown) or (
        isinstance(schema, Record) and schema.open and not schema.fields
    )


def _raise(failure: StageFailure, circumstances: str) -> NoReturn:
    rare = (
        " Its draws were set to the ends of their ranges, so no seed replays it."
        if failure.seeding.ends
        else ""
    )
    remark = Remark.at(failure.line, f"{failure}\n{circumstances}{rare}")
    raise VerificationError(remark) from failure.replayable
