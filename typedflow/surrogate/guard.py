"""Comparisons of values, for stages that do not declare what they change. They only lead to refusals."""

from collections.abc import Sequence

import torch
from torch import Tensor

from typedflow.surrogate.missing import Missing, bare

# The share of a column's range within which an inverse must restore it. Made-up values get more room, as
# they may be tiny beside an offset that suits the true ones.
_TOLERANCE, _MADE_UP_TOLERANCE = 1e-3, 0.15


def made_up_values(shape: Sequence[int], fractions: bool, seed: int) -> Tensor:
    """Random values that show a change of scale or order.

    They are `fractions` of 1, which suit any formula, or else spread over eight powers of ten.
    """
    values = torch.empty(tuple(shape), dtype=torch.float32)
    values.uniform_(0.1, 0.9, generator=torch.Generator().manual_seed(seed))
    return values if fractions else 10 ** (10 * values - 3)


def tells_nothing(value: Tensor) -> bool:
    """Whether values such as zeros would hide a change of scale or order."""
    rows = _rows(value)
    return not rows.nan_to_num().any() or bool(len(rows) > 1 and (rows == rows[0]).all())


def comes_back(restored: object, original: Tensor, stored: Tensor) -> bool:
    """Whether an inverse has given the original values, row for row, from the `stored` ones."""
    if not isinstance(restored, Tensor) or restored.numel() != original.numel():
        return False
    wanted = _rows(original)
    found, finite = _rows(restored).reshape(wanted.shape), wanted.nan_to_num(0, 0, 0)
    if not len(wanted):
        return True
    spread = finite.amax(0) - finite.amin(0) if len(finite) > 1 else finite[0].abs()
    precision = 2 * torch.finfo(stored.dtype).eps if stored.is_floating_point() else 0
    # A turn mixes the columns, and so brings the rounding of the largest to all.
    rounding = max(precision, 1e-5) * float(finite.abs().max())
    is_made_up = isinstance(original, Missing)
    allowed = ((_MADE_UP_TOLERANCE if is_made_up else _TOLERANCE) * spread).clamp(min=rounding)
    excused = ~wanted.isfinite() | (~found.isfinite() & is_made_up)
    return bool((((found - wanted).abs() <= allowed) | excused).all())


def keeps_values(after: object, before: Tensor) -> bool:
    """Whether every value of `after` stands in `before`, in the same column but in any row."""
    if not isinstance(after, Tensor):
        return False
    new, old = _rows(after), _rows(bare(before).to(after.dtype))
    if new.shape[1] != old.shape[1]:
        new, old = new.reshape(-1, 1), old.reshape(-1, 1)
    return all(torch.isin(column, known).all() for column, known in zip(new.T, old.T, strict=True))


def _rows(value: Tensor) -> Tensor:
    values = bare(value).detach().to("cpu", torch.float32)
    return values.reshape(-1, values.shape[-1] if values.ndim and values.numel() else 1)
