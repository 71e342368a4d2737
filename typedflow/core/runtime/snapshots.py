"""What debug mode reads out of any value, whatever is declared: NaN, infinity and writes in place."""

import math
import sys
import zlib
from collections.abc import Mapping
from typing import Any

from typedflow.core.translate.to_schema import fields_of
from typedflow.core.translate.values import as_ndarray, is_ndarray, is_tensor
from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import MAX_NESTING
from typedflow.support.nested import members_of

_SCALARS = frozenset({int, float, bool, str, bytes, type(None)})


class Snapshot:
    """Every part of a value, through its records, lists, tuples and annotated attributes."""

    def __init__(self, value: object) -> None:
        self.arrays: list[tuple[Path, Any]] = []
        self.floats: list[tuple[Path, float]] = []
        self._containers: dict[int, tuple[Path, object, dict[object, object]]] = {}
        self._states: list[tuple[object, ...]] = []
        self._tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        self._visit(value, ())

    def _visit(self, value: object, path: Path) -> None:
        if type(value) in _SCALARS:
            if isinstance(value, float):
                self.floats.append((path, value))
        elif is_tensor(value) or is_ndarray(value):
            self.arrays.append((path, value))
        elif id(value) not in self._containers and len(path) < MAX_NESTING:
            members = _members(value)
            if members is not None:
                self._containers[id(value)] = (path, value, members)
                for key, member in members.items():
                    if type(member) is self._tensor:
                        self.arrays.append(((*path, key), member))
                    else:
                        self._visit(member, (*path, key))

    def first_nonfinite(self, finite: dict[int, tuple[object, int | None]]) -> str | None:
        """Where the first NaN or infinity is. `finite` remembers the tensors that had none."""
        for path, number in self.floats:
            if not math.isfinite(number):
                return f"{show_path(path)} is {number}"
        for path, array in self.arrays:
            version = _version(array)
            if version is None or finite.get(id(array), (None, None))[1] != version:
                if fault := _nonfinite(array):
                    return f"{show_path(path)} holds {fault}"
                finite[id(array)] = (array, version)
        return None

    def freeze(self, contents: bool) -> None:
        """Note the state of the arrays. torch counts its own writes; `contents` also sees those via NumPy."""
        self._states = [_state(array, contents) for _, array in self.arrays]

    def first_change(self, contents: bool) -> str | None:
        for (path, array), state in zip(self.arrays, self._states, strict=True):
            if _state(array, contents) != state:
                return show_path(path)
        for path, container, before in self._containers.values():
            after = _members(container) or {}
            for key in before if before.keys() == after.keys() else before.keys() ^ after.keys():
                if key not in before or key not in after or before[key] is not after[key]:
                    return show_path((*path, key))
        return None


def _members(value: object) -> dict[object, object] | None:
    if isinstance(value, Mapping) and not isinstance(value, dict):
        # It may make its values anew on each access, which would look like a write.
        return None
    if (members := members_of(value)) is not None:
        return members
    if isinstance(value, set):
        return {each: each for each in value}
    held = getattr(value, "__dict__", {})
    return {key: held[key] for key in fields_of(type(value)).fields if key in held} or None


def _version(array: Any) -> int | None:
    try:
        version: int = array._version
    except (AttributeError, RuntimeError):  # NumPy counts no writes, nor does torch in inference mode.
        return None
    return version


def _view(array: Any) -> Any:
    if not is_tensor(array):
        return array
    return as_ndarray(array.detach() if array.requires_grad else array)


def _state(array: Any, contents: bool) -> tuple[object, ...]:
    version = _version(array)
    view = _view(array) if contents or version is None else None
    if view is None or view.dtype.hasobject:
        return (version,)
    return (version, view.shape, zlib.crc32(view if view.flags.c_contiguous else view.tobytes()))


def _nonfinite(array: Any) -> str | None:
    import numpy as np

    view = _view(array)
    if view is None:
        dense = array.detach().to_dense()
        if array.is_meta or not (array.is_floating_point() or array.is_complex()):
            return None
        view = (dense.abs() if dense.is_complex() else dense).cpu().double().numpy()
    if view.dtype.kind not in "fc" or (finite := np.isfinite(view)).all():
        return None
    where = tuple(np.argwhere(~finite)[0])
    kind = "NaN" if np.isnan(view[where]) else "infinity"
    return f"{kind} in row {where[0]}" if where else kind
