"""Other names for a function's parameters."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def also_named(
    alias: str, name: str
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Let a function take the keyword `alias` for its parameter `name`, at run time."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def call(*arguments: Any, **named: Any) -> Result:
            renamed: dict[str, Any] = {name: named.pop(alias)} if alias in named else {}
            return function(*arguments, **named, **renamed)

        return call

    return decorate
