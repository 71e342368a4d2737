"""The fields of a case, which a sample holds and reads when they are asked for."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import MappingKey, register_pytree_node

from typedflow.core.runtime.lazy import Lazy, LazyRecord
from typedflow.data.mapped_rows import MAP_FROM_BYTES, MappedFile, lend_rows, read_rows
from typedflow.data.remembering import remembered
from typedflow.data.rows import Bounds, Rows, column_bounds, mark_shuffled, take_in_order
from typedflow.data.stamps import Stamp, file_stamp

# Arrays and numbers that are worked out from all rows.
Summary = TypeVar("Summary", bound=tuple[object, ...] | None)


class Field(Lazy):
    """One array of a case, of any dtype and rank.

    Args:
        values: The array, which nothing else may write to.
        point_set: What its rows belong to, or None for a value of the whole case.
        file: The file that `values` maps, if it does. A small array is copied from it at once.
        entry: Which of that file's arrays it is.
    """

    device = "cpu"
    is_cpu = True
    shuffled = False
    """Whether the rows stand in random order."""
    recorded_bounds: Sequence[Sequence[float]] | None = None
    """The least and the greatest value of each column, where a store has them."""
    ahead: Callable[[int], Mapping[str, Tensor | None]] | None = None
    """For a window's input that varies in time: all such inputs, that many strides later."""

    def __init__(
        self, values: NDArray[Any], point_set: str | None, file: MappedFile | None = None, entry: str = ""
    ) -> None:
        if file and values.nbytes < MAP_FROM_BYTES:
            values, file = values.copy("K" if values.ndim == 3 else "C"), None
        self.shape, self.dtype, self.point_set = values.shape, _torch_dtype(values.dtype), point_set
        self._values, self._file, self._entry = values, file, entry

    @property
    def stamp(self) -> Stamp | None:
        """Equal only for fields of equal values. None for values in memory, which anyone may change."""
        return self._file and f"{self._file.path}:{file_stamp(self._file.status)}:{self._entry}"

    def read(self) -> Tensor:
        if self.tensor is None:
            self.tensor = self.take(slice(None)) if self._file else torch.from_numpy(self._values)
            self._values, self._file, self.recorded_bounds = self.tensor.numpy(), None, None
            if self.shuffled:
                mark_shuffled(self.tensor)
        return self.tensor

    def take(self, rows: Rows | slice) -> Tensor:
        """A copy of some rows."""
        return take_rows([self], rows)[0]

    def lend(self, rows: slice) -> Tensor:
        """Some rows where they lie, for typedflow's own stages. Other samples may read the same memory."""
        return torch.from_numpy(
            lend_rows(self._values, self._file, rows) if self._file else self._values[rows]
        )

    def view(self) -> NDArray[Any]:
        """The values where they lie, to be looked at now and not written to."""
        if self._file:
            self._file.check()
        return self._values

    def for_pass(self) -> Tensor:
        """The values for a user's transforms: where they lie, unless other samples read them there."""
        return self.read() if self._file and self._file.is_shared else torch.from_numpy(self.view())

    def bounds(self) -> Bounds:
        if self.recorded_bounds is None:
            return self.compute_once(column_bounds)
        low, high = self.recorded_bounds
        return np.array(low, np.float64), np.array(high, np.float64)

    def compute_once(self, function: Callable[[NDArray[Any]], Summary]) -> Summary:
        """`function(view())`, which the process remembers by the stamp. Leave the result as it is."""
        if (stamp := self.stamp) is None:
            return function(self._values)
        return remembered((stamp, function), lambda: function(self.view()))


def take_rows(fields: Sequence[Field], rows: Rows | slice) -> list[Tensor]:
    """Copies of the same rows of each field. The rows must exist."""
    mapped = {each: (each._values, each._file) for each in fields if each._file}
    read = dict(zip(mapped, read_rows([*mapped.values()], rows), strict=True)) if mapped else {}
    return [
        torch.from_numpy(read[each] if each in read else take_in_order(each._values, rows)) for each in fields
    ]


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


# torch's walkers of nested values know containers by their exact class.
register_pytree_node(
    LazyRecord,
    lambda record: (list(record.values()), list(record)),
    lambda values, keys: dict(zip(keys, values, strict=True)),
    flatten_with_keys_fn=lambda record: ([(MappingKey(key), record[key]) for key in record], list(record)),
)
