# Enough of torch for the runs that compare mypy with itself, which would each take a minute with all of it.
from typing import Any

from torch import nn as nn
from torch._tensor import Tensor as Tensor

def __getattr__(name: str) -> Any: ...
