# mypy reads this file in place of a module that is to have no types.
from typing import Any

def __getattr__(name: str) -> Any: ...
