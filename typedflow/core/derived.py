"""Attributes that a stage works out from its configuration."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value", covariant=True)


class derived(Generic[Value]):
    """Computed on first use, and left out of pickles and copies.

    Unlike `cached_property`, threads that race to compute it all end up with the same object.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | Value:
        if instance is None:
            return self
        value: Value = instance.__dict__.setdefault(self._name, self._compute(instance))
        return value


def configuration(instance: object) -> dict[str, Any]:
    """The attributes of an object that are not derived."""
    cls = type(instance)
    return {
        key: value
        for key, value in vars(instance).items()
        if not isinstance(getattr(cls, key, None), derived)
    }
