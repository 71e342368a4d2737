"""Whether a crash owes anything to made-up text, numbers or sizes, found by putting others in their place."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

from typedflow.core.translate.values import is_array
from typedflow.schema.nodes import ANYTHING, Record, Schema, Tuple
from typedflow.support.nested import map_members, map_nested
from typedflow.verification.failures import StageFailure
from typedflow.verification.operations import Operation, torch_operations, with_watched_arrays
from typedflow.verification.reruns import error_of
from typedflow.verification.witness import current_line, is_called_by_author

_MOST_AXES = 6
# It differs from made-up text at both ends, and in every part that a separator cuts off.
_OTHER_TEXT = "9 other/a_b-c.d"
_OTHER_NUMBER = 17
_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
_OTHERS = "eq ne lt le gt ge neg abs invert round bool int float index hash repr format".split()  # noqa: SIM905
_USES = [*_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC), *_OTHERS, "len", "iter", "contains", "getitem"]


class _Spy:
    """It takes the place of a value, and tells if the stage does more than hand it on."""

    def __init__(self, value: object, on_use: Callable[[], None]) -> None:
        self._value, self._on_use = value, on_use

    def _use(self, name: str, *arguments: object) -> Any:
        # typedflow itself reads an index, for its seeds and its messages.
        if is_called_by_author():
            self._on_use()
        return getattr(self._value, name)(*arguments)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(name)
        return self._use("__getattribute__", name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """It passes an `isinstance` test of text or a number. A container would be taken apart for a copy."""
        return type(self._value) if isinstance(self._value, str | bytes | int | float) else _Spy


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda spy, *arguments: spy._use(name, *arguments)


for _name in _USES:
    setattr(_Spy, f"__{_name}__", _forwarding(f"__{_name}__"))


def ignores_plain_values(failure: StageFailure, schema: Schema) -> bool:
    """Whether the stage fails alike before it has used any text, number or container of made-up length."""
    uses: list[None] = []

    def hidden(value: Any, declared: Schema) -> Any:
        if value is None or is_array(value):
            return value
        if isinstance(declared, Record) and isinstance(value, dict):
            return {key: hidden(each, declared.fields.get(key, ANYTHING)) for key, each in value.items()}
        is_fixed = isinstance(declared, Tuple) and declared.repeated is None
        if is_fixed or hasattr(value, "_fields") or dataclasses.is_dataclass(value):
            return map_members(value, lambda each: hidden(each, ANYTHING))
        return _Spy(value, lambda: uses.append(None))

    item = failure.item
    item = [hidden(each, schema) for each in item] if failure.place.collates else hidden(item, schema)
    return _same_error(failure, item) is not None and not uses


def misses_constant_key(failure: StageFailure) -> bool:
    """Whether a KeyError is for the same key, whatever the text and the numbers of the input."""
    item = map_nested(failure.item, lambda each: type(each) is str, lambda _: _OTHER_TEXT)
    item = map_nested(item, lambda each: type(each) is bytes, lambda _: _OTHER_TEXT.encode())
    item = map_nested(item, lambda each: type(each) in (int, float), lambda each: each + _OTHER_NUMBER)
    error = _same_error(failure, item)
    return error is not None and repr(error.args) == repr(failure.error.args)


def miscounts_axes(failure: StageFailure) -> bool:
    """Whether the failing line reads a shape, and fails for the number of its entries and not for a size."""
    uses: list[None] = []

    def fails_with(count: int | None) -> bool:
        def intercept(operation: Operation) -> Any:
            result = operation.run()
            is_shape = operation.name in ("shape", "size", "__get__") and isinstance(result, tuple)
            if is_shape and is_called_by_author() and current_line(failure.place) == failure.line:
                return (_Spy(0, lambda: uses.append(None)),) * (len(result) if count is None else count)
            return result

        with torch_operations(intercept):
            return _same_error(failure, with_watched_arrays(failure.item, intercept)) is not None

    return fails_with(None) and not uses and not all(map(fails_with, range(1, _MOST_AXES + 1)))


def _same_error(failure: StageFailure, item: Any) -> Exception | None:
    """The stage's error on another item, if it is of the same class and from the same line."""
    place = failure.place
    error = error_of(place, item, failure.seeding)
    return (
        error
        if error and (type(error), place.line_of(error)) == (type(failure.error), failure.line)
        else None
    )
