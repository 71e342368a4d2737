from typing import Any, Generic, TypeVar

from torch.utils.data.dataloader import DataLoader as DataLoader

_Item = TypeVar("_Item", covariant=True)

class Dataset(Generic[_Item]): ...

def __getattr__(name: str) -> Any: ...
