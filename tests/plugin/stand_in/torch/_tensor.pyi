from typing import Any

class Tensor:
    def __getattr__(self, name: str) -> Any: ...
