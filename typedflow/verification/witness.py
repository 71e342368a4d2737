"""What is noted of the operations of the stage at work."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from typedflow.support.tracebacks import PACKAGE, Line, users_line
from typedflow.verification.breaches import Breach
from typedflow.verification.failures import ArrayReads
from typedflow.verification.moved_axes import Reshape, is_reshape
from typedflow.verification.operations import Operation, memory_of, torch_operations
from typedflow.verification.places import Place, package_of
from typedflow.verification.properties.broadcasts import crosses_rows, declares_pairs

_READS_VALUES = frozenset(
    {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero"}
    | {f"__{name}__" for name in ("bool", "int", "float", "index", "array", "contains")}
)
_READS_SIZES = frozenset({"shape", "size", "numel", "__len__"})


class Witness:
    """An interceptor that notes what the operations of the stage at work do, and changes no result."""

    def __init__(self) -> None:
        self.place: Place | None = None
        self.reads = ArrayReads()
        self.breaches: list[Breach] = []
        self.reshapes: list[Reshape] = []
        # For each squeeze, its stage and the numbers of axes before and after.
        self.squeezes: set[tuple[Place, int, int]] = set()
        # The bounds of slices, beyond which a stage may act in another way.
        self.bounds: set[int] = set()
        # The line of the first write to each block of memory.
        self.writes: dict[int | None, Line | None] = {}
        self._failed: tuple[Exception, Operation] | None = None
        self._latest_layer: Operation | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        torch = sys.modules.get("torch")
        hook = torch and torch.nn.modules.module.register_module_forward_pre_hook(self._note_layer)
        try:
            with torch_operations(self):
                yield
        finally:
            if hook:
                hook.remove()

    def __call__(self, operation: Operation) -> Any:
        if (place := self.place) is None:
            return operation.run()
        if operation.is_in_place and operation.operands:
            self.writes.setdefault(memory_of(operation.operands[0]), current_line(place))
        if crosses_rows(operation) and not declares_pairs(place):
            text = (
                "broadcasts [n] against [n, 1], which gives [n, n]. "
                "Give both the same shape, or write [1, n] if all pairs are wanted."
            )
            self.breaches.append(Breach(place, "broadcast", text, line=current_line(place)))
        try:
            result = operation.run()
        except Exception as error:
            self._failed = error, operation
            raise
        if place.is_users:
            self._note_result(place, operation, result)
        return result

    def raiser_of(self, error: Exception) -> Operation | None:
        """The operation that raised an error, or else the layer of torch's that did so before any began."""
        if self._failed and self._failed[0] is error:
            return self._failed[1]
        layer = self._latest_layer
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        is_within = layer and any(frame.f_locals.get("self") is layer.function for frame in frames)
        return layer if is_within and package_of(frames[-1]) == "torch" else None

    def _note_layer(self, layer: Any, args: Sequence[Any]) -> None:
        if type(layer).__module__.partition(".")[0] == "torch" and args and not any(layer.children()):
            self._latest_layer = Operation(type(layer).__name__, layer, args, {})

    def _note_result(self, place: Place, operation: Operation, result: Any) -> None:
        for part in (each for each in operation.arguments if isinstance(each, slice)):
            self.bounds |= {abs(each) for each in (part.start, part.stop) if isinstance(each, int)}
        if is_reshape(operation, result) and is_called_by_author():
            before, after = tuple(operation.operands[0].shape), tuple(result.shape)
            self.reshapes.append(Reshape(place, current_line(place), before, after))
        elif operation.name == "squeeze":
            self.squeezes.add((place, operation.operands[0].ndim, result.ndim))
        elif operation.name in _READS_VALUES or isinstance(result, np.generic):
            self.reads.values = self.reads.values or is_called_by_author()
        elif operation.name in _READS_SIZES or (operation.name == "__get__" and isinstance(result, tuple)):
            self.reads.sizes = self.reads.sizes or is_called_by_author()


def _callers(start: FrameType) -> Iterator[tuple[FrameType, int]]:
    """The frames of the stage at work, from the innermost."""
    has_left = False
    for frame, line in traceback.walk_stack(start):
        is_ours = frame.f_globals.get("__package__") == __package__
        if is_ours and has_left:
            return
        if not is_ours:
            has_left = True
            yield frame, line


def is_called_by_author() -> bool:
    """Whether the operation at work comes from the user's code, and not from a check of debug mode."""
    packages = (package_of(frame) for frame, _ in _callers(sys._getframe()))
    return next((each for each in packages if each not in ("torch", "numpy")), PACKAGE.name) != PACKAGE.name


def current_line(place: Place) -> Line | None:
    return users_line(_callers(sys._getframe()), place.file) or place.line
