"""Watching a stage's operations on tensors and NumPy arrays."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from typedflow.core.translate.values import is_array, is_ndarray, is_tensor
from typedflow.support.nested import map_nested

_WRITING = frozenset(f"__{name}__" for name in ("setitem", "iadd", "isub", "imul", "itruediv", "ipow"))
# The methods of NumPy's arrays that go through neither of its two protocols.
_METHODS = (
    "astype",
    "reshape",
    "transpose",
    "squeeze",
    "item",
    "tolist",
    "__getitem__",
    "__setitem__",
    "__len__",
    "__bool__",
)


class Operation(NamedTuple):
    """One call of a function of torch or NumPy, which can be made again on other operands."""

    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    @property
    def arguments(self) -> list[Any]:
        """All of them, with those in lists and tuples."""
        return list(_flat([*self.args, *self.kwargs.values()]))

    @property
    def operands(self) -> list[Any]:
        return [each for each in self.arguments if is_array(each)]

    @property
    def is_in_place(self) -> bool:
        return self.name in _WRITING or (self.name.endswith("_") and not self.name.endswith("__"))

    def with_arguments(self, applies: Callable[[Any], bool], change: Callable[[Any], Any]) -> "Operation":
        args, kwargs = map_nested((tuple(self.args), dict(self.kwargs)), applies, change)
        return self._replace(args=args, kwargs=kwargs)

    def with_operands(self, change: Callable[[Any], Any]) -> "Operation":
        return self.with_arguments(is_array, change)


# It is given each operation before it runs, and returns its result.
Interceptor = Callable[[Operation], Any]


def _flat(values: Sequence[Any]) -> Iterator[Any]:
    for each in values:
        yield from _flat(each) if isinstance(each, list | tuple) else (each,)


def memory_of(array: Any) -> int | None:
    strided = is_tensor(array) and array.layout is sys.modules["torch"].strided and not array.is_nested
    return array.untyped_storage().data_ptr() if strided else None


def torch_operations(interceptor: Interceptor) -> AbstractContextManager[object]:
    """Within the block, each operation on tensors in this thread goes through the interceptor."""
    if "torch" not in sys.modules:
        return nullcontext()
    from torch.overrides import TorchFunctionMode

    class Intercepting(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
        ) -> Any:
            return interceptor(Operation(getattr(func, "__name__", ""), func, args, kwargs or {}))

    return Intercepting()


def with_watched_arrays(value: Any, interceptor: Interceptor) -> Any:
    """A copy of a value, in which the operations on NumPy arrays go through the interceptor."""

    def intercept(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = interceptor(Operation(name, function, args, kwargs).with_operands(_unwatched))
        return result.view(Watched) if type(result) is np.ndarray else result

    def method(name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: intercept(name, getattr(np.ndarray, name), *args, **kwargs)

    def attribute(name: str) -> property:
        return property(lambda array: intercept(name, getattr, array, name))

    class Watched(np.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            return intercept(name, getattr(ufunc, method), *inputs, **options)

        def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
            return intercept(func.__name__, func, *args, **kwargs)

    for name in _METHODS:
        setattr(Watched, name, method(name))
    for name in ("shape", "size"):
        setattr(Watched, name, attribute(name))
    return map_nested(value, is_ndarray, lambda array: array.copy().view(Watched))


def _unwatched(array: Any) -> Any:
    return np.asarray(array) if is_ndarray(array) else array
