"""The leaves under one key, described in a few numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from typedflow.core.runtime.lazy import Lazy
from typedflow.core.translate.values import is_array, is_ndarray, is_tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A larger field that no stage has read stays in its file.
MAX_READ_VALUES = 2**24


class KeySummary(NamedTuple):
    """The leaves under one key, of all items on an edge together."""

    dtype: str
    shape: str
    # These four are None where there are no numbers. The mean and the spread are those of the finite ones.
    least: float | None = None
    greatest: float | None = None
    mean: float | None = None
    spread: float | None = None
    nans: int = 0
    is_unread: bool = False

    @classmethod
    def of(cls, leaves: Sequence[Any]) -> KeySummary:
        import numpy as np

        summary = cls(", ".join(dict.fromkeys(map(_dtype, leaves))), _shape(leaves))
        if (values := numbers_in(leaves)) is None:
            return summary._replace(is_unread=any(isinstance(each, Lazy) for each in leaves))
        known, finite = values[~np.isnan(values)], values[np.isfinite(values)]
        summary = summary._replace(nans=values.size - known.size)
        if known.size:
            summary = summary._replace(least=float(known.min()), greatest=float(known.max()))
        with np.errstate(all="ignore"):
            return (
                summary._replace(mean=float(finite.mean()), spread=float(finite.std()))
                if finite.size
                else summary
            )

    def numbers(self) -> list[str]:
        return [table_number(each) for each in (self.least, self.greatest, self.mean, self.spread)]


def table_number(number: float | None) -> str:
    if number is None:
        return ""
    return str(round(number)) if 1e3 <= abs(number) < 1e9 else f"{number + 0.0:.4g}"


def numbers_in(leaves: Sequence[Any]) -> NDArray[Any] | None:
    """All values in double precision, with a column for each channel if the leaves agree in those."""
    import numpy as np

    if all(isinstance(each, numbers.Real) for each in leaves):
        return np.array([_clipped(each) for each in leaves], np.float64)[:, None]
    arrays = [array for each in leaves if (array := _as_doubles(each)) is not None]
    if len(arrays) < len(leaves):
        return None
    widths = {each.shape[-1] if each.ndim > 1 else 1 for each in arrays}
    width = (widths.pop() if len(widths) == 1 else 1) or 1
    return np.concatenate([each.reshape(-1, width) for each in arrays])


def _clipped(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _as_doubles(leaf: Any) -> NDArray[Any] | None:
    """Complex numbers count by their size. A sparse tensor's zeros count, and masked values do not."""
    import numpy as np

    if isinstance(leaf, Lazy):
        return _as_doubles(leaf.read()) if math.prod(leaf.shape) <= MAX_READ_VALUES else None
    if is_tensor(leaf):
        import torch

        if leaf.layout != torch.strided and leaf.numel() > MAX_READ_VALUES:
            return None
        try:
            tensor = leaf.detach().cpu().to_dense()
            doubles: NDArray[Any] = (tensor.abs() if tensor.is_complex() else tensor).double().numpy()
        except (RuntimeError, TypeError, NotImplementedError):
            return None
        return doubles
    if (is_ndarray(leaf) or isinstance(leaf, np.generic)) and leaf.dtype.kind in "biufc":
        leaf = leaf.compressed() if isinstance(leaf, np.ma.MaskedArray) else leaf
        return np.asarray(abs(leaf) if leaf.dtype.kind == "c" else leaf, np.float64)
    return None


def _dtype(leaf: Any) -> str:
    if is_array(leaf) or isinstance(leaf, Lazy):
        name, dtype = str(leaf.dtype).removeprefix("torch."), leaf.dtype
        is_complex = getattr(dtype, "is_complex", False) or getattr(dtype, "kind", "") == "c"
        return f"abs({name})" if is_complex else name
    return "None" if leaf is None else type(leaf).__name__


def _shape(leaves: Sequence[Any]) -> str:
    """Such as `2 x [40..90, 3]`, for two tensors that differ in rows."""
    arrays = [each for each in leaves if is_array(each) or isinstance(each, Lazy)]
    shapes = [tuple(each.shape) for each in arrays if not getattr(each, "is_nested", False)]
    if len({len(each) for each in shapes}) == 1:
        ends = [dict.fromkeys([min(sizes), max(sizes)]) for sizes in zip(*shapes, strict=True)]
        shape = f"[{', '.join('..'.join(map(str, each)) for each in ends)}]"
    else:
        shape = "[...]" if arrays else ""
    return f"{len(leaves)} x {shape or '[]'}" if len(leaves) > 1 else shape
