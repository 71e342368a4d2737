"""Following NaN and infinity through a call, to the stage that first made each."""

import copy
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.lazy import Lazy
from typedflow.core.runtime.leaves import Key, leaves_of, show_key
from typedflow.core.translate.values import is_ndarray, is_tensor
from typedflow.schema.nodes import ANYTHING, Record

Fault: TypeAlias = Literal["NaN", "infinity"]
_Found: TypeAlias = list[tuple[Key, Any]]


class Birth(NamedTuple):
    """Where a NaN, or an infinity, first stood."""

    fault: Fault
    # None if it came with the pipeline's input.
    path: str | None
    key: Key
    # A key that held one already, where the stage does not declare what it reads.
    beside: Key | None = None

    def __str__(self) -> str:
        if self.path is None:
            return f"{self.fault} came with the pipeline's input, in {show_key(self.key)}"
        doubt = "" if self.beside is None else f", unless it took that from {show_key(self.beside)}"
        return f"{self.path} first made {self.fault}, in {show_key(self.key)}{doubt}"


def _has_fault(leaf: Any, fault: Fault) -> bool:
    if isinstance(leaf, float):
        return math.isnan(leaf) if fault == "NaN" else math.isinf(leaf)
    if is_tensor(leaf):
        if hasattr(leaf, "is_missing") or not (leaf.is_floating_point() or leaf.is_complex()):
            return False
        try:
            return bool((leaf.isnan() if fault == "NaN" else leaf.isinf()).any())
        except (RuntimeError, NotImplementedError):  # It has no values, or its device has failed.
            return False
    # Asking for the class of the dtype also finds NumPy's scalars.
    if (is_ndarray(leaf) or hasattr(leaf, "__array_interface__")) and hasattr(leaf, "dtype"):
        return leaf.dtype.kind in "fc" and bool(
            (leaf != leaf if fault == "NaN" else abs(leaf) == math.inf).any()
        )
    return False


def faulty_leaves(value: object, fault: Fault) -> _Found:
    return [
        (key, leaf) for key, leaves in leaves_of(value).items() for leaf in leaves if _has_fault(leaf, fault)
    ]


def nan_note(leaves: dict[Key, list[Any]]) -> str | None:
    """A note for an error from the stage whose input has these leaves, if one of them holds NaN."""
    for key, under_key in leaves.items():
        if any(_has_fault(leaf, "NaN") for leaf in under_key):
            return f"Its input holds NaN in {show_key(key)}." if key else "Its input holds NaN."
    return None


class Trail:
    """A watcher that knows the birth of each value that holds the fault."""

    def __init__(self, fault: Fault) -> None:
        self._fault: Fault = fault
        # In the order in which they arose, as an ordered set.
        self.births: dict[Birth, None] = {}
        # By id. Holding the value keeps that from being used again.
        self._known: dict[int, tuple[object, Birth]] = {}

    def arrive(self, call: Call, item: object) -> _Found:
        """The faulty leaves of what a stage is given. One that no stage has given comes from its caller."""
        found = faulty_leaves(item, self._fault)
        for key, leaf in found:
            if id(leaf) not in self._known:
                is_called = len(call.frames) > 1 and call.node.alias is None
                self._note(leaf, Birth(self._fault, call.path(-1) if is_called else None, key))
        return found

    def birth_of(self, leaf: object) -> Birth:
        return self._known[id(leaf)][1]

    def __call__(self, call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        came, leaves = self.arrive(call, item), leaves_of(item)
        result = run()
        new = [(key, leaf) for key, leaf in faulty_leaves(result, self._fault) if id(leaf) not in self._known]
        if new:
            came += self._in_files(leaves)
            kept = leaves_of(result).keys()
            use = node.stage._contract.use(Record({str(key[0]): ANYTHING for key in leaves if key}))
            for key, leaf in new:
                sources = [each for place, each in came if place == key]
                if use.exact:
                    sources += [each for place, each in came if place[:1] and place[0] in use.reads]
                else:
                    sources += [each for place, each in came if place not in kept or _coincide(each, leaf)]
                beside = came[0][0] if came and not use.exact else None
                self._note(
                    leaf,
                    self.birth_of(sources[0]) if sources else Birth(self._fault, call.path(), key, beside),
                )
        return result

    def _in_files(self, leaves: dict[Key, list[Any]]) -> _Found:
        """The faulty fields that were unread, which are read only once a fault needs an explanation."""
        unread = [(key, each) for key, held in leaves.items() for each in held if isinstance(each, Lazy)]
        found = [(key, each) for key, each in unread if _has_fault(copy.copy(each).read(), self._fault)]
        for key, field in found:
            self._known[id(field)] = field, Birth(self._fault, None, key)
        return found

    def _note(self, leaf: object, birth: Birth) -> None:
        self._known[id(leaf)] = leaf, birth
        self.births[birth] = None


def _coincide(first: Any, second: Any) -> bool:
    """Whether two values are not finite at the same places."""
    if type(first) is not type(second) or getattr(first, "shape", ()) != getattr(second, "shape", ()):
        return False
    if not hasattr(first, "shape"):
        return True
    if is_tensor(first):
        return not (first.is_sparse or second.is_sparse) and bool(
            first.isfinite().cpu().equal(second.isfinite().cpu())
        )
    return bool(((abs(first) < math.inf) == (abs(second) < math.inf)).all())
