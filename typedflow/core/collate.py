"""The default collator, which `MultiStagePipeline` uses when given none."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from typedflow.core.records import AnyRecord, KeyCollator
from typedflow.core.runtime.stacking import stacked_records
from typedflow.schema.effects import Default, Stacks
from typedflow.schema.effects.base import key_tuple


class DefaultCollator(
    KeyCollator[
        Stacks[
            Default[Literal["items"], None],
            Default[Literal["optional_items"], None],
            Default[Literal["equal_rows"], Literal[False]],
        ]
    ]
):
    """Collates samples of one size by stacking each key along a new first axis.

    Tensors, NumPy arrays and numbers become tensors. Nested records are stacked key by key, and anything else
    is kept in a list. Rows that a filter has picked are refused, since their number differs between samples.

    Args:
        items: The keys to stack. By default, all.
        optional_items: More keys, which are stacked if the samples have them.
        name: The stage's name.
        equal_rows: Stack filtered rows all the same: for batches of one, or if the filter keeps equally many.

    >>> DefaultCollator()([{"speed": 1.5, "name": "a"}, {"speed": 2.5, "name": "b"}])
    {'speed': tensor([1.5000, 2.5000]), 'name': ['a', 'b']}
    """

    writes_through_torch_only = True

    def __init__(
        self,
        items: Collection[str] | None = None,
        optional_items: Collection[str] | None = None,
        *,
        name: str | None = None,
        equal_rows: bool = False,
    ) -> None:
        super().__init__(name=name)
        self.items = None if items is None else key_tuple(items)
        self.optional_items = key_tuple(optional_items)
        self.equal_rows = equal_rows

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        return stacked_records(samples, self.items, self.optional_items)
