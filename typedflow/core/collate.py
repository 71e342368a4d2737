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
    """Stacks `items`, or every key, on a new first axis, and `optional_items` where the samples have them.

    Numbers become tensors, records are stacked key by key, and anything else is kept in a list.

    Args:
        items: The keys to stack; by default all.
        optional_items: More keys, which a batch may lack.
        name: The stage's name.
        equal_rows: Stack rows that a filter has picked: in batches of one, or if it keeps equally many.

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
