"""Annotated functions as processors."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from typedflow.core.kinds import Out, Processor
from typedflow.core.signatures import UNDECLARED, function_hints
from typedflow.core.stage import In
from typedflow.schema.errors import InvalidTypeSignatureError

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
