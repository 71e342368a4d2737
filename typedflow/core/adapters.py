"""Functions, plain callables and Noether's untyped processors as stages."""

import copy
import functools
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from typedflow.core.kinds import Out, Processor
from typedflow.core.stage import In, Stage, undone_by
from typedflow.core.translate.declarations import UNDECLARED, function_hints
from typedflow.schema.contracts import Untyped
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.errors import ConfigError, InvalidTypeSignatureError

Taken = TypeVar("Taken")
Given = TypeVar("Given")


class FunctionStage(Processor[In, Out]):
    def __init__(self, function: Callable[[In], Out], local_names: Mapping[str, Any]) -> None:
        super().__init__(name=getattr(function, "__name__", type(function).__name__))
        self.function = function
        self.__doc__ = function.__doc__
        if UNDECLARED in (hints := function_hints(function, local_names)):
            raise InvalidTypeSignatureError(
                f"@stage needs annotations on the parameter and the result of {self.name}."
            )
        # Local names are gone later; those of a module may be defined only further down.
        self._local_hints = hints if local_names else None

    def __call__(self, item: In, /) -> Out:
        return self.function(item)

    def _body(self) -> Callable[..., Any]:
        return self.function

    def _declared_hints(self) -> tuple[Any, Any]:
        return self._local_hints or function_hints(self.function)

    def __getstate__(self) -> dict[str, Any]:
        # pickle finds a function by its name, under which the decorator has put this stage instead.
        function: Any = self.function
        module = sys.modules.get(function.__module__)
        names = getattr(function, "__qualname__", "").split(".")
        holder = functools.reduce(lambda owner, name: getattr(owner, name, None), names, module)
        if isinstance(holder, FunctionStage) and holder.function is function:
            function.__qualname__ += ".function"
        return super().__getstate__()


def stage(function: Callable[[Taken], Given]) -> Processor[Taken, Given]:
    """Make a `Processor` of a function, whose annotations become its types."""
    caller = sys._getframe(1)
    return FunctionStage(function, {} if caller.f_locals is caller.f_globals else caller.f_locals)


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

    def _undo(self, record: Mapping[str, Any], edge: Edge) -> Mapping[str, Any]:
        return undone_by(self.function, record, untyped=True)


def as_stage(given: object) -> Stage[Any, Any]:
    if isinstance(given, Stage):
        return given
    if isinstance(given, type) and issubclass(given, Stage):
        raise ConfigError(f"{given.__name__} is a class, not a stage. Make one, as in {given.__name__}().")
    if callable(given):
        return Wrapped(given)
    raise ConfigError(f"{given!r} is neither a stage nor a callable.")
