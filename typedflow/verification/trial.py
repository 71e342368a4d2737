"""One run of a pipeline on one value, with every stage watched."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from typedflow.core.adapters import is_module
from typedflow.core.chain import is_row_wise
from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.core.runtime.snapshots import Snapshot
from typedflow.core.translate.values import is_ndarray
from typedflow.schema.models import Forward
from typedflow.support.generators import generator_states
from typedflow.support.tracebacks import Line, users_line
from typedflow.verification.claims import Unrepeatable, check_inverse, check_row_wise
from typedflow.verification.failures import Failure, FaultKind
from typedflow.verification.operations import (
    crossed_rows,
    memory_of,
    torch_operations,
    with_watched_arrays,
    written_memory,
)
from typedflow.verification.places import Place
from typedflow.verification.report import Remark, VerificationReport
from typedflow.verification.restoring import Surroundings

# With a seed of its own, a call leaves torch's global generator alone.
_SEED = 0
_DRAWS = 12


class Trial:
    def __init__(self, root: Place, report: VerificationReport, surroundings: Surroundings) -> None:
        self.reached: set[Place] = set()
        self._root, self._report, self._surroundings = root, report, surroundings
        self._running: list[Place] = []
        self._failure: Failure | None = None
        self._made_up: object = None
        self._states: dict[str, bytes] = {}
        # The line of the first write to each block of memory.
        self._writes: dict[int | None, Line | None] = {}

    def run(self, item: Any, made_up: bool) -> Failure | None:
        self._made_up = item if made_up else None
        try:
            with torch_operations(self._listen):
                run_item(
                    self._root.stage,
                    item,
                    position=0,
                    seed=_SEED,
                    modes=Modes(debug=True),
                    watcher=self._watch,
                    edge=self._root.edge,
                )
        except Exception as error:
            return self._blame(self._root, item, error)
        return None

    def _watch(self, call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        place = self._running[-1].child(node.stage, node.name) if self._running else self._root
        if place is None:
            return run()
        self._note_draws()
        self._running.append(place)
        try:
            if place.children or place in self.reached:
                return run()
            return self._examine(place, call, item, run)
        except Exception as error:
            self._blame(place, item, error)
            raise
        finally:
            self._note_draws()
            self.reached.add(self._running.pop())

    def _note_draws(self) -> bool:
        """Whatever has moved a global generator since the last note is the work of the running stage."""
        before, self._states = self._states, generator_states()
        moved = [library for library, state in self._states.items() if before.get(library, state) != state]
        # A model is not warned of, as dropout has no other generator.
        for place in self._running[-1:]:
            for library in () if is_module(place.author) else moved:
                self._warn(
                    place.line,
                    f"{place.name} draws from {library}'s global generator, so no seed fixes its result, "
                    "and it differs with the number of workers. Use self.rng().",
                )
        return bool(moved)

    def _examine(self, place: Place, call: Call, item: Any, run: Callable[[], Any]) -> Any:
        self._writes.clear()
        for candidate in place.objects_in_reach():
            self._surroundings.keep(candidate)
        generators = len(call.scratch.generators)
        call.scratch.unverified.clear()
        result = run()
        # A value that was made from a type needs no check against it, and a bare `forward` promises nothing.
        is_bare = isinstance(place.contract, Forward) and place.contract.gives is None
        for reason in call.scratch.unverified:
            if not (item is self._made_up if ", in its input: " in reason else is_bare):
                self._report.unverified.append(Remark.at(place.line, reason))
        draws = self._note_draws() or len(call.scratch.generators) > generators
        self._check_claims(place, item, result, 0, draws)
        # A random stage may take another branch next time. The built-in ones have their own tests.
        for draw in range(1, _DRAWS if draws and place.line and not is_module(place.author) else 0):
            numbered = (
                {**item, "index": draw} if isinstance(item, dict) and type(item.get("index")) is int else item
            )
            self._check_claims(place, numbered, _rerun(place, numbered, draw, debug=True), draw, draws)
        if place.line and any(is_ndarray(array) for _, array in Snapshot(item).arrays):
            # NumPy is watched through a subclass, which a stage may refuse, so this run is not judged.
            with suppress(Exception):
                _rerun(place, with_watched_arrays(item, self._listen), 0)
        return result

    def _check_claims(self, place: Place, item: Any, result: Any, draw: int, draws: bool) -> None:
        stage = place.stage
        if (inverse := stage._own_inverse()) and isinstance(stage, Processor) and not is_module(place.author):
            check_inverse(place, inverse, item, result)
        if is_row_wise(stage) and not stage._passes_through:
            try:
                check_row_wise(place, item, lambda value: _rerun(place, value, draw), draws)
            except Unrepeatable:
                reason = f"{place.name}: its claim to be RowWise is untested, as no seed fixes its result."
                self._report.unverified.append(Remark.at(place.line, reason))

    def _listen(self, name: str, operands: list[Any]) -> None:
        if not self._running:
            return
        place = self._running[-1]
        if (memory := written_memory(name, operands)) is not None:
            self._writes.setdefault(memory, self._current_line(place))
        if crossed_rows(name, operands):
            self._warn(
                self._current_line(place),
                f"{place.name} broadcasts [n] against [n, 1], which gives [n, n]. "
                "Give both the same shape, or write [1, n] if all pairs are meant.",
            )

    def _current_line(self, place: Place) -> Line | None:
        frames = traceback.walk_stack(None)
        inside = takewhile(lambda entry: entry[0].f_code is not Trial._watch.__code__, frames)
        return users_line(inside, place.file) or place.line

    def _warn(self, line: Line | None, reason: str) -> None:
        self._report.warnings.append(Remark.at(line, reason))

    def _blame(self, place: Place, item: Any, error: Exception) -> Failure:
        if self._failure is None or self._failure.error is not error:
            self._failure = Failure(place, item, error, place.line_of(error))
            if self._failure.kind is FaultKind.WRITE:
                written = (self._writes.get(memory_of(array)) for _, array in Snapshot(item).arrays)
                self._failure.line = next(filter(None, written), place.line)
        return self._failure


def _rerun(place: Place, item: Any, draw: int, debug: bool = False) -> Any:
    """The stage by itself, on a copy. Each `draw` gives it other random numbers."""
    outputs = run_item(
        place.stage, private_copy(item), position=draw, seed=draw, modes=Modes(debug=debug), edge=place.edge
    )
    return outputs[0] if isinstance(place.stage, Processor) else outputs
