"""The check of a sample where it enters a pipeline."""

from functools import lru_cache
from typing import Any

from typedflow.core.runtime.lazy import Lazy, LazyRecord, peek
from typedflow.core.translate.values import REMEMBERED_LAYOUTS, check_value, layout_of
from typedflow.schema.nodes import Array, Instance, Record, Schema
from typedflow.schema.shapes import Match


class EntryCheck:
    """Keys, dtypes and shapes, checked in every mode. A layout that has passed once is not checked again."""

    def __init__(self, wanted: Schema) -> None:
        self._wanted = wanted
        flat = isinstance(wanted, Record) and all(
            isinstance(each, Array | Instance) for each in wanted.fields.values()
        )
        self._keys = tuple(wanted.fields) if flat and isinstance(wanted, Record) else None
        self._passed: set[object] = set()

    def __call__(self, value: object) -> None:
        if type(value) is LazyRecord:
            value = {key: _stand_in(peek(value, key)) for key in value}
        if self._keys is None or not isinstance(value, dict):
            return check_value(value, self._wanted, Match(), deep=False)
        layout = layout_of([value.get(key, ...) for key in self._keys])
        if layout not in self._passed:
            check_value(value, self._wanted, Match(), deep=False)
            if len(self._passed) >= REMEMBERED_LAYOUTS:
                self._passed.clear()
            self._passed.add(layout)
        return None


def _stand_in(value: object) -> object:
    return _blank_tensor(value.dtype, value.shape) if isinstance(value, Lazy) else value


@lru_cache(maxsize=REMEMBERED_LAYOUTS)
def _blank_tensor(dtype: Any, shape: tuple[int, ...]) -> object:
    import torch

    return torch.empty((), dtype=dtype, device="cpu").expand(shape)
