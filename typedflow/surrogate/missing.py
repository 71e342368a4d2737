"""Tensors that stand in for values which a case lacks, and show exactly which results depend on those."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import torch
from torch import Tensor

from typedflow.core.runtime.equality import is_equal
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import quoted

# Through these, values leave torch, and can no longer be followed.
_LOOKS = {
    *("item", "tolist", "numpy", "equal", "allclose", "is_nonzero", "__contains__"),
    *("__array__", "__dlpack__", "__bool__", "__float__", "__int__", "__index__", "__complex__"),
}
# These take only the shape, the dtype or the device of their first operand, or else of their second.
_LIKE_FIRST = {
    *(f"new_{name}" for name in ("empty", "full", "ones", "tensor", "zeros")),
    *(f"{name}_like" for name in ("empty", "full", "ones", "rand", "randn", "zeros")),
}
_LIKE_SECOND = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_looked_at = ContextVar["list[Missing] | None"]("looked_at", default=None)


class Missing(Tensor):
    """Every result of torch that depends on one is `Missing` too, with the same `key` and `reason`."""

    is_missing = True
    key = ""
    reason = ""

    @classmethod
    def of(cls, values: Tensor, key: str, reason: str = "") -> Self:
        missing = values.detach().as_subclass(cls)
        missing.key, missing.reason = key, reason
        return missing

    @classmethod
    def blank(cls, shape: Sequence[int], key: str, reason: str = "", like: Tensor | None = None) -> Self:
        """A tensor of NaN that takes no memory."""
        nan = (
            torch.tensor(torch.nan, dtype=torch.float32) if like is None else bare(like).new_tensor(torch.nan)
        )
        return cls.of(nan.expand(tuple(shape)), key, reason)

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # This is how torch's own subclasses call the plain operation.
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs or {})
        name = func.__name__
        operands = args[1:] if name in _LIKE_FIRST else args[:1] if name in _LIKE_SECOND else (args, kwargs)
        if (source := _first_missing(operands)) is None:
            return result
        written = (kwargs or {}).get("out", args[0] if args else None)
        is_written = name == "__setitem__" or (result is written and isinstance(written, Tensor))
        if name in _LOOKS or (is_written and not isinstance(written, Missing)):
            _note_look(source)
        return _marked(result, source)

    def __deepcopy__(self, memo: dict[int, object]) -> Any:
        return self.clone()


def bare(value: Tensor) -> Tensor:
    """The numbers behind a tensor, missing or not."""
    if not isinstance(value, Missing):
        return value
    with torch._C.DisableTorchFunctionSubclass():
        return value.as_subclass(Tensor)


def _first_missing(value: object) -> Missing | None:
    if isinstance(value, Missing):
        return value
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return next((found for each in members if (found := _first_missing(each)) is not None), None)


def _marked(result: Any, source: Missing) -> Any:
    if isinstance(result, list | tuple) and any(isinstance(each, Tensor) for each in result):
        return type(result)([_marked(each, source) for each in result])
    return Missing.of(result, source.key, source.reason) if type(result) is Tensor else result


def _note_look(value: Missing) -> None:
    if (seen := _looked_at.get()) is None:
        raise CheckError(f"The values of {quoted(value.key)} are needed, but the case lacks them.")
    seen.append(value)


@contextmanager
def noting_looks() -> Iterator[list[Missing]]:
    """Lists the missing values that code takes out of torch meanwhile."""
    token = _looked_at.set(seen := list[Missing]())
    try:
        yield seen
    finally:
        _looked_at.reset(token)


def call_on_missing(
    function: Callable[[Any], Mapping[str, Any]], record: Mapping[str, Any]
) -> Mapping[str, Any]:
    """`function(record)`. If it takes a missing value out of torch, all that it changes comes out missing."""
    with noting_looks() as seen:
        result = function(record)
    return marked_missing(result, record, seen[0]) if seen else result


def marked_missing(result: Mapping[str, Any], record: Mapping[str, Any], source: Missing) -> dict[str, Any]:
    """`result`, with each tensor that differs from the record's as `Missing`, for the reason of `source`."""
    changed = [
        key
        for key, each in result.items()
        if isinstance(each, Tensor) and not has_same_numbers(each, record.get(key))
    ]
    return {**result, **{key: Missing.of(result[key], source.key, source.reason) for key in changed}}


def has_same_numbers(value: Tensor, other: object) -> bool:
    """Whether a tensor has another's numbers, whatever its dtype, device and axes of size 1."""
    if value is other or not isinstance(other, Tensor):
        return value is other
    return is_equal(bare(value).squeeze(), bare(other).squeeze().to(bare(value)))
