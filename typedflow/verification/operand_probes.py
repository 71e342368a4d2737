"""What a failed operation needs, found by running it on other operands."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from typedflow.core.adapters import is_module
from typedflow.core.translate.values import is_ndarray, is_tensor
from typedflow.verification.arrays import is_float
from typedflow.verification.operations import Operation
from typedflow.verification.sizes import MOST_CHANNELS

_MOST_VALUES = 2**22
# Every number up to 8 divides it.
_ROUND_SIZE = 840
_LARGE_SIZE = 4096
_BEYOND_MEMORY = 2**31


def _size_arguments(operation: Operation) -> list[int]:
    """The whole numbers among its arguments that may be sizes."""
    return [each for each in operation.arguments if type(each) is int and each > 1]


def sizes_in(operation: Operation) -> list[int]:
    """Each size that an operation's arguments suggest."""
    numbers, operands = _size_arguments(operation), operation.operands
    lengths = [size for each in (*operands, *_weights(operation)) for size in each.shape]
    return [size for size in dict.fromkeys([*numbers, math.prod(numbers), *lengths]) if size > 1]


def _weights(operation: Operation) -> list[Any]:
    """The parameters of a layer, which are operands too."""
    layer: Any = operation.function
    return list(layer.parameters()) if is_module(layer) else []


def has_empty_operand(operation: Operation) -> bool:
    return any(0 in each.shape for each in operation.operands)


def needs_other_machine(operation: Operation) -> bool:
    """Whether it asks for a device other than the CPU, or for more memory than there may be."""
    if operation.name in ("cuda", "xpu", "pin_memory") or any(map(_is_other_device, operation.arguments)):
        return True
    lengths = [*_size_arguments(operation), *(size for each in operation.operands for size in each.shape)]
    large = [size for size in lengths if size >= _LARGE_SIZE]
    if math.prod(large) < _BEYOND_MEMORY:
        return False
    small = {size: 8 + at for at, size in enumerate(sorted(set(large)))}
    shrunk = operation.with_arguments(lambda each: type(each) is int, lambda each: small.get(each, each))
    return _succeeds(shrunk, lambda each: _filled(each, [small.get(size, size) for size in each.shape]))


def _is_other_device(argument: Any) -> bool:
    torch = sys.modules.get("torch")
    if is_tensor(argument):
        return bool(argument.device.type != "cpu")
    try:
        return bool(
            torch and isinstance(argument, str | torch.device) and torch.device(argument).type != "cpu"
        )
    except RuntimeError:
        return False


def shapes_clash(operation: Operation) -> bool:
    """Whether several operands do not go together, whatever their values."""
    if len(operation.operands) < 2 or has_empty_operand(operation):
        return False
    return not any(_succeeds(operation, partial(_filled, value=value)) for value in (0, 1))


def sizes_may_explain(operation: Operation, again: Operation) -> bool:
    """Whether other sizes might let it pass. `again` is the same call in a run at other sizes."""
    shapes, others = ([each.shape for each in call.operands] for call in (operation, again))
    if operation.name != again.name or list(map(len, shapes)) != list(map(len, others)):
        return True
    if needs_other_form(operation):
        return False
    # A size that is the same in both runs is fixed, as that of a weight is.
    free = [
        {at for at, pair in enumerate(zip(shape, other, strict=True)) if pair[0] != pair[1]}
        for shape, other in zip(shapes, others, strict=True)
    ]
    numbers = _size_arguments(operation)
    if numbers != _size_arguments(again):
        return True
    if len(shapes) == 1 and free[0] and (len(numbers) > 1 or max(numbers, default=0) > MOST_CHANNELS):
        # It is told sizes, as a reshape is, and many ways may lead to them.
        return True
    return any(_passes_resized(operation, free, resized) for resized in _resizings(operation, free))


def needs_other_form(operation: Operation) -> bool:
    return any(_succeeds(operation, change) for change in _other_forms(operation))


def _other_forms(operation: Operation) -> Iterator[Callable[[Any], Any]]:
    """Changes to the operands that keep all their sizes: of their order in memory, and of their dtypes."""
    tensors = [each for each in operation.operands if is_tensor(each)]
    if not all(each.is_contiguous() for each in tensors):
        yield lambda each: each.contiguous()
    dtypes = {each.dtype for each in (*tensors, *_weights(operation))}
    for dtype in dtypes if len(dtypes) > 1 else ():
        yield partial(_with_float_dtype, dtype=dtype)


def _with_float_dtype(array: Any, dtype: object) -> Any:
    return array.to(dtype) if is_float(array) else array


def _resizings(operation: Operation, free: list[set[int]]) -> Iterator[dict[int, int]]:
    lengths = {each.shape[at] for each, axes in zip(operation.operands, free, strict=True) for at in axes}
    for size in (*sizes_in(operation), _ROUND_SIZE):
        yield from ({length: size} for length in lengths)
        yield dict.fromkeys(lengths, size)
        yield {length: length * size for length in lengths}
    yield {length: 1 for length in lengths if length <= MOST_CHANNELS}


def _passes_resized(operation: Operation, free: list[set[int]], resized: dict[int, int]) -> bool:
    shapes = [
        [resized.get(size, size) if at in axes else size for at, size in enumerate(each.shape)]
        for each, axes in zip(operation.operands, free, strict=True)
    ]
    if (
        shapes == [list(each.shape) for each in operation.operands]
        or max(map(math.prod, shapes)) > _MOST_VALUES
    ):
        return False
    planned = iter(shapes)

    def change(array: Any) -> Any:
        shape = next(planned)
        return array if shape == list(array.shape) else _filled(array, shape)

    return _succeeds(operation, change)


def _filled(array: Any, shape: Sequence[int] | None = None, value: int = 0) -> Any:
    shape = array.shape if shape is None else shape
    return np.full(shape, value, array.dtype) if is_ndarray(array) else array.new_full(tuple(shape), value)


def _succeeds(operation: Operation, change: Callable[[Any], Any]) -> bool:
    try:
        operation.with_operands(change).run()
    except Exception:
        return False
    return True
