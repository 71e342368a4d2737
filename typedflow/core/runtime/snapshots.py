"""What debug mode reads out of any value, whatever is declared: NaN, infinity and writes in place."""

import cmath
import dataclasses
import math
import operator
import sys
import zlib
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, Self, TypeAlias

from typedflow.core.translate.to_schema import fields_of
from typedflow.core.translate.values import REMEMBERED_LAYOUTS, as_ndarray, is_array
from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import MAX_NESTING
from typedflow.support.nested import members_of

_PLAIN = (dict, list, tuple)
# A longer container is data, whose classes are not worth remembering.
_MOST_KEYS = 256


# The tensors that hold no NaN or infinity, by id: each one's count of writes, the token for its dtype and
# shape, and itself, which keeps its id from being used again.
Scanned: TypeAlias = dict[int, tuple[int | None, object, object]]


class Snapshot:
    """Every part of a value, through its records, lists, tuples and annotated attributes.

    One is taken for each call of a stage, so the path of a part is worked out only when it is asked for.
    """

    layout: Hashable = None
    """After `scan`, the keys, classes, dtypes and shapes throughout, if it holds only arrays and scalars."""
    nonfinite: str | None = None
    """After `scan`, where the first NaN or infinity is."""
    _checksums: list[object] | None = None

    def __init__(self, value: object) -> None:
        self.value = value
        self._containers: dict[int, tuple[Path, object, dict[object, object]]] = {}
        self._arrays: list[Any] = []
        self._structure: list[object] = [type(value)]
        self._is_plain = isinstance(value, _PLAIN)
        self._has_floats = type(value) is float
        self._visit(value, ())
        self._versions = versions_of(self._arrays)

    def _visit(self, value: object, path: Path) -> None:
        if type(value) is not dict and is_array(value):
            self._arrays.append(value)
            return
        is_new = id(value) not in self._containers and len(path) < MAX_NESTING
        self._is_plain &= is_new and isinstance(value, _PLAIN)
        if not is_new or (members := _members(value)) is None:
            return
        self._containers[id(value)] = (path, value, members)
        classes = tuple(map(type, members.values()))
        self._structure += tuple(members), classes
        self._has_floats |= float in classes
        tensors, others = (
            _sorted_out(classes) if len(classes) < _MOST_KEYS else _sorted_out.__wrapped__(classes)
        )
        self._arrays += compress(members.values(), tensors)
        for key, member in compress(members.items(), others):
            self._visit(member, (*path, key))

    def scan(self, seen: Scanned) -> Self:
        """Read the values of the arrays that are not among those `seen`."""
        for path, number in self.floats if self._has_floats else ():
            if not math.isfinite(number):
                self.nonfinite = self.nonfinite or f"{show_path(path)} is {number}"
        forms = self._structure
        for array, version in zip(self._arrays, self._versions, strict=True):
            if (known := seen.get(id(array))) is None or known[0] != version or version is None:
                known = version, _token_for(array.dtype, array.shape), array
                if fault := _nonfinite(array):
                    self.nonfinite = self.nonfinite or f"{self._place_of(array)} holds {fault}"
                else:
                    seen[id(array)] = known
            forms.append(known[1])
        self.layout = tuple(forms) if self._is_plain else None
        return self

    @property
    def arrays(self) -> list[tuple[Path, Any]]:
        return [(path, part) for path, part in self._parts() if is_array(part)]

    @property
    def floats(self) -> list[tuple[Path, Any]]:
        return [(path, part) for path, part in self._parts() if type(part) is float]

    def _parts(self) -> Iterator[tuple[Path, object]]:
        yield (), self.value
        for path, _, members in self._containers.values():
            yield from (((*path, key), member) for key, member in members.items())

    def _place_of(self, array: object) -> str:
        return next(show_path(path) for path, part in self._parts() if part is array)

    def note_contents(self) -> None:
        """Let `first_change` also see writes through NumPy, which torch does not count."""
        self._checksums = list(map(_checksum, self._arrays))

    @property
    def counts_writes(self) -> bool:
        return None not in self._versions

    def first_change(self) -> str | None:
        then: Sequence[object] = self._versions
        now: Sequence[object] = versions_of(self._arrays)
        if then == now and self._checksums is not None:
            then, now = self._checksums, list(map(_checksum, self._arrays))
        if then != now:
            return self._place_of(next(compress(self._arrays, map(operator.ne, then, now))))
        for path, container, before in self._containers.values():
            after = _members(container) or {}
            if list(before) == list(after) and all(map(operator.is_, before.values(), after.values())):
                continue
            for key in before if before.keys() == after.keys() else before.keys() ^ after.keys():
                if key not in before or key not in after or before[key] is not after[key]:
                    return show_path((*path, key))
        return None


@lru_cache(maxsize=REMEMBERED_LAYOUTS)
def _sorted_out(classes: tuple[type, ...]) -> tuple[list[bool], list[bool]]:
    """Which members are plain tensors, and which may hold more. The second is empty if none may."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    others = [each is not tensor and not _is_scalar(each) for each in classes]
    return [each is tensor for each in classes], others if any(others) else []


def _is_scalar(cls: type) -> bool:
    """Whether its instances hold nothing that a check would look at."""
    holds_more = issubclass(cls, Collection) or cls.__dictoffset__ or hasattr(cls, "shape")
    return cls in (str, bytes) or not (holds_more or dataclasses.is_dataclass(cls) or fields_of(cls).fields)


@lru_cache(maxsize=4 * REMEMBERED_LAYOUTS)
def _token_for(dtype: object, shape: tuple[int, ...]) -> object:
    """One object for each dtype and shape, which hashes and compares faster than the pair."""
    return object()


def _members(value: object) -> dict[object, object] | None:
    if type(value) is dict:
        return value.copy()
    if isinstance(value, Mapping) and not isinstance(value, dict):
        # It may make its values anew on each access, which would look like a write.
        return None
    if (members := members_of(value)) is not None:
        return members
    if isinstance(value, set):
        return {each: each for each in value}
    held = getattr(value, "__dict__", {})
    return {key: held[key] for key in fields_of(type(value)).fields if key in held} or None


def versions_of(arrays: list[Any]) -> list[int | None]:
    try:
        return [array._version for array in arrays]
    except (AttributeError, RuntimeError):
        return list(map(_version, arrays))


def _version(array: Any) -> int | None:
    try:
        version: int = array._version
    except (AttributeError, RuntimeError):  # NumPy counts no writes, nor does torch in inference mode.
        return None
    return version


def _view(array: Any) -> Any:
    """The values as a NumPy array. None for a tensor that has none, or that NumPy cannot view."""
    requires_grad = getattr(array, "requires_grad", None)
    return array if requires_grad is None else as_ndarray(array.detach() if requires_grad else array)


def _checksum(array: Any) -> object:
    view = _view(array)
    if view is None or view.dtype.hasobject:
        return None
    return view.shape, zlib.crc32(view if view.flags.c_contiguous else view.tobytes())


def _nonfinite(array: Any) -> str | None:
    view, np = _view(array), sys.modules["numpy"]
    if view is None:
        if (
            hasattr(array, "is_missing")
            or array.is_meta
            or not (array.is_floating_point() or array.is_complex())
        ):
            return None
        dense = array.detach().to_dense()
        view = (dense.abs() if dense.is_complex() else dense).cpu().double().numpy()
    if view.dtype.kind not in "fc" or cmath.isfinite(np.vdot(view, view)):
        return None
    if (finite := np.isfinite(view)).all():
        return None
    # An additive attention mask holds only 0 and minus infinity, for each pair of rows.
    if view.ndim > 1 and finite.any() and (view[~finite] == -np.inf).all() and not view[finite].any():
        return None
    where = tuple(np.argwhere(~finite)[0])
    kind = "NaN" if np.isnan(view[where]) else "infinity"
    return f"{kind} in row {where[0]}" if where else kind
