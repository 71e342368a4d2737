"""Noether's contract, and plain callables: stages that declare nothing and may write in place."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from typedflow.core.kinds import Processor
from typedflow.core.stage import Stage
from typedflow.schema.contracts import Untyped
from typedflow.schema.edges import Contract
from typedflow.schema.errors import ConfigError

Value = TypeVar("Value")


class _RecordProcessor(Processor[Any, Any]):
    @abstractmethod
    def __call__(self, sample: dict[str, Any], /) -> dict[str, Any]: ...

    @staticmethod
    def save_copy(value: Value) -> Value:
        """A deep copy. It is never needed, as the sample that an untyped stage gets is its own."""
        return copy.deepcopy(value)

    def _declared_hints(self) -> tuple[Any, Any]:
        return dict[str, Any], dict[str, Any]


class SampleProcessor(_RecordProcessor):
    """An untyped processor of one sample."""

    def _declared_contract(self) -> Contract:
        return Untyped(on_records=True, on_samples=True)


class BatchProcessor(_RecordProcessor):
    """An untyped processor of a batch."""

    def _declared_contract(self) -> Contract:
        return Untyped(on_records=True)


class Wrapped(Processor[Any, Any]):
    """A plain callable as a stage."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__(name=getattr(function, "__name__", type(function).__name__).strip("<>"))
        self.function = function

    def __call__(self, item: Any, /) -> Any:
        return self.function(item)

    def _declared_contract(self) -> Contract:
        return Untyped()


def as_stage(given: object) -> Stage[Any, Any]:
    if isinstance(given, Stage):
        return given
    if isinstance(given, type) and issubclass(given, Stage):
        raise ConfigError(f"{given.__name__} is a class, not a stage. Make one, as in {given.__name__}().")
    if callable(given):
        return Wrapped(given)
    raise ConfigError(f"{given!r} is neither a stage nor a callable.")
