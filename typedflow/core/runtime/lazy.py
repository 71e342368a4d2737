"""Records whose values are read when they are first asked for."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

if TYPE_CHECKING:
    import torch


class Lazy:
    """A tensor that may not have been read yet. Once it is, ask that tensor, which its holder may change.

    It is no `ABC`, as `isinstance` on one would slow every look into a record.
    """

    shape: tuple[int, ...]
    dtype: "torch.dtype"
    tensor: "torch.Tensor | None" = None
    """What `read` gave."""

    @abstractmethod
    def read(self) -> "torch.Tensor":
        """The whole tensor, which is the same object each time."""


class LazyRecord(dict[str, Any]):
    """A dict that gives a tensor wherever it holds a `Lazy`. `copy` and `|` read nothing; `**` reads all."""

    def __getitem__(self, key: str) -> Any:
        value = dict.__getitem__(self, key)
        return value.read() if isinstance(value, Lazy) else value

    def __iter__(self) -> Iterator[str]:
        # Only for a class with its own `__iter__` do `**` and `dict()` go through `__getitem__`.
        return super().__iter__()

    def __or__(self, other: Mapping[str, Any]) -> Self:  # type: ignore[override]
        return type(self)({**held(self), **held(other)})

    def __ror__(self, other: Mapping[str, Any]) -> Self:  # type: ignore[override]
        return type(self)({**held(other), **held(self)})

    def __eq__(self, other: object) -> bool:
        return dict(self) == (dict(other) if isinstance(other, LazyRecord) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # `torch.load` accepts this class of dict by default, and the pickle names nothing of typedflow.
        return OrderedDict, (), None, None, iter(self.items())

    def copy(self) -> Self:
        return type(self)(held(self))

    def items(self) -> ItemsView[str, Any]:  # type: ignore[override]
        return ItemsView(self)

    def values(self) -> ValuesView[Any]:  # type: ignore[override]
        return ValuesView(self)

    def popitem(self) -> tuple[str, Any]:
        key, value = super().popitem()
        return key, value.read() if isinstance(value, Lazy) else value

    def get(self, key: str, default: Any = None) -> Any:
        value = dict.get(self, key, default)
        return value.read() if isinstance(value, Lazy) else value

    def pop(self, key: str, *default: Any) -> Any:
        value = super().pop(key, *default)
        return value.read() if isinstance(value, Lazy) else value

    def setdefault(self, key: str, default: Any = None) -> Any:
        super().setdefault(key, default)
        return self[key]

    __copy__ = copy


def held(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """A record's values as it holds them, read or not."""
    return dict(dict.items(record)) if type(record) is LazyRecord else record


def peek(record: Mapping[str, Any], key: str) -> Any:
    """`record.get(key)`, but a value that is still unread comes as its `Lazy`."""
    if type(record) is not LazyRecord:
        return record.get(key)
    value = dict.get(record, key)
    return value.tensor if isinstance(value, Lazy) and value.tensor is not None else value


def edited(record: Mapping[str, Any], put: Mapping[str, Any], drop: Iterable[str] = ()) -> dict[str, Any]:
    """A new record without the keys in `drop`, and then with those in `put`. It reads nothing.

    `put` may hold a `Lazy` that `peek` found in `record`.
    """
    if type(record) is LazyRecord or type(put) is LazyRecord:
        return LazyRecord(edited(held(record), held(put), drop))
    if not drop:
        return {**record, **put}
    values = {**record}
    for key in drop:
        values.pop(key, None)
    values.update(put)
    return values
