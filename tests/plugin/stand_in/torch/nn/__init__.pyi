from typing import Any

from torch.nn.modules.module import Module as Module
from torch.nn.parameter import Parameter as Parameter

def __getattr__(name: str) -> Any: ...
