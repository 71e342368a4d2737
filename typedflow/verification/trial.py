"""One run of a pipeline on one value, with every stage watched."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from typedflow.core.chain import is_row_wise
from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.core.runtime.snapshots import Snapshot
from typedflow.core.translate.values import is_ndarray
from typedflow.schema.models import Forward
from typedflow.support.generators import generator_states, seed_generators
from typedflow.verification.breaches import Breach
from typedflow.verification.claims import Unrepeatable, check_inverse, check_row_wise
from typedflow.verification.examples import Unmakeable
from typedflow.verification.failures import ArrayReads, FaultKind, StageFailure
from typedflow.verification.operations import memory_of, with_watched_arrays
from typedflow.verification.places import Place
from typedflow.verification.report import Remark
from typedflow.verification.reruns import rerun
from typedflow.verification.restoring import Surroundings
from typedflow.verification.seedings import AT_ENDS, ORDINARY, Seeding, steer
from typedflow.verification.witness import Witness


class Trial:
    """With `thorough`, each stage's claims are tested too, and a random one is run with many draws."""

    def __init__(
        self,
        root: Place,
        surroundings: Surroundings,
        thorough: bool = True,
        seeding: Seeding = ORDINARY[0],
        runs_models: bool = True,
    ) -> None:
        self.failure: StageFailure | None = None
        self.reached: set[Place] = set()
        # The first item of each stage that holds a user's code, if the stage has run without fault.
        self.items: dict[Place, Any] = {}
        self.random: set[Place] = set()
        self.unverified: list[Remark] = []
        self.witness = Witness()
        self._root, self._surroundings, self._thorough, self._seeding = root, surroundings, thorough, seeding
        self._runs_models = runs_models
        self._running: list[Place] = []
        self._made_up: object = None
        self._states: dict[str, bytes] = {}
        self._latest_seeding = seeding

    def run(self, item: Any, made_up: bool) -> None:
        self._made_up = item if made_up else None
        # A stage that draws from the global generators then gets the same verdict in every run.
        seed_generators(0, 0, 0)
        try:
            with self.witness.watching():
                run_item(
                    self._root.stage,
                    item,
                    position=0,
                    seed=self._seeding.seed,
                    modes=Modes(debug=True),
                    watcher=self._watch,
                    edge=self._root.edge,
                )
        except Exception as error:
            self._blame(self._root, item, error)
        else:
            self.failure = None

    def _watch(self, call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        place = self._running[-1].child(node.stage, node.name) if self._running else self._root
        if place is None:
            return run()
        if place.is_model and not self._runs_models:
            raise Unmakeable("these values are not for a model")
        self._note_draws()
        self._running.append(place)
        self.witness.place, self.witness.reads, self._latest_seeding = place, ArrayReads(), self._seeding
        is_first = place not in self.reached
        kept = _copy_of(item) if is_first and any(each.is_users for each in place.walk()) else None
        if self._seeding.ends and place.line:
            steer(call, self._seeding)
        try:
            is_examined = self._thorough and is_first and not place.children
            result = self._examine(place, call, item, run) if is_examined else run()
            if is_first and place.line:
                self._watch_numpy(place, item)
        except Exception as error:
            self._blame(place, item, error)
            raise
        finally:
            self._note_draws()
            self.reached.add(self._running.pop())
            self.witness.place = next(reversed(self._running), None)
        if kept is not None:
            self.items[place] = kept
        return result

    def _note_draws(self) -> bool:
        """Whatever has moved a global generator since the last note is the work of the running stage."""
        if not self._thorough:
            return False
        before, self._states = self._states, generator_states()
        moved = [library for library, state in self._states.items() if before.get(library, state) != state]
        # A model is not warned of, as dropout has no other generator.
        for place in self._running[-1:]:
            for library in () if place.is_model else moved:
                text = (
                    f"draws from {library}'s global generator, which the pipeline's seed does not fix. "
                    "A Loader seeds it, but a sample's draws then depend on its batch. Use self.rng()."
                )
                self.witness.breaches.append(Breach(place, "randomness", text))
                self.random.add(place)
        return bool(moved)

    def _examine(self, place: Place, call: Call, item: Any, run: Callable[[], Any]) -> Any:
        self.witness.writes.clear()
        for candidate in place.objects_in_reach():
            self._surroundings.keep(candidate)
        generators = len(call.scratch.generators)
        call.scratch.unverified.clear()
        result = run()
        # A value that was made from a type needs no check against it, and a bare `forward` promises nothing.
        is_bare = isinstance(place.contract, Forward) and place.contract.gives is None
        for reason, side in call.scratch.unverified.items():
            if not (item is self._made_up if side == "input" else is_bare):
                self.unverified.append(Remark.at(place.line, reason))
        is_random = self._note_draws() or len(call.scratch.generators) > generators
        self._check_claims(place, item, result, ORDINARY[0], is_random)
        if is_random and place.line and not place.is_model:
            self.random.add(place)
            for seeding in (*ORDINARY[1:], *AT_ENDS):
                self._latest_seeding = seeding
                self._check_claims(place, item, rerun(place, item, seeding, debug=True), seeding, is_random)
        return result

    def _check_claims(self, place: Place, item: Any, result: Any, seeding: Seeding, is_random: bool) -> None:
        stage = place.stage
        restores = isinstance(stage, Processor) and stage._inverse_restores
        if (inverse := stage._own_inverse()) and restores and not place.is_model:
            check_inverse(place, inverse, item, result)
        if is_row_wise(stage) and not stage._passes_through:
            try:
                check_row_wise(place, item, lambda value: rerun(place, value, seeding), is_random)
            except Unrepeatable:
                reason = f"{place.name}: its claim to be RowWise is untested, as no seed fixes its result."
                self.unverified.append(Remark.at(place.line, reason))

    def _watch_numpy(self, place: Place, item: Any) -> Exception | None:
        """Run again with NumPy watched. A stage may refuse the watched arrays, so this is not judged."""
        if any(is_ndarray(array) for _, array in Snapshot(item).arrays):
            try:
                rerun(place, with_watched_arrays(item, self.witness), self._latest_seeding)
            except Exception as error:
                return error
        return None

    def _blame(self, place: Place, item: Any, error: Exception) -> None:
        witness = self.witness
        if self.failure is not None and self.failure.error is error:
            return
        line, operation = place.line_of(error), witness.raiser_of(error)
        failure = StageFailure(place, item, error, line, operation, witness.reads, self._latest_seeding)
        self.failure = failure
        if failure.kind is FaultKind.WRITE:
            written = (witness.writes.get(memory_of(array)) for _, array in Snapshot(item).arrays)
            failure.line = next(filter(None, written), place.line)
        elif failure.kind is FaultKind.CRASH and place.line and not failure.operation:
            again = self._watch_numpy(place, item)
            failure.operation = witness.raiser_of(again) if again and type(again) is type(error) else None


def _copy_of(item: Any) -> Any:
    with suppress(Exception):
        return private_copy(item)
    return None
