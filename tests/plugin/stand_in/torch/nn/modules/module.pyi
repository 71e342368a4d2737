from collections.abc import Callable
from typing import Any, Self

class Module:
    forward: Callable[..., Any]
    __call__: Callable[..., Any]
    def eval(self) -> Self: ...
    def __getattr__(self, name: str) -> Any: ...
