"""The stage that sorts, crops or filters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import failure, invalid_output, per_thread, value_at
from typedflow.core.runtime.lazy import Lazy, edited, peek
from typedflow.core.translate.declarations import function_hints, resampled_axes, type_arguments
from typedflow.core.translate.to_schema import schema_of, signature_schema
from typedflow.core.translate.values import is_tensor
from typedflow.schema.edges import Contract
from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.nodes import Record
from typedflow.schema.selection import Selects
from typedflow.schema.wording import quoted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor

Needs = TypeVar("Needs", contravariant=True)


class Selection(NamedTuple):
    """The rows that one call picked, out of `total`, and each following key's axes that have them."""

    rows: "NDArray[np.int64]"
    total: int
    axes: dict[str, tuple[int, ...]]

    def applied(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        picked = {key: sample[key] for key in self.axes}
        for key, axes in self.axes.items():
            for axis in axes:
                picked[key] = picked[key][(*[slice(None)] * axis, self.rows)]
        return edited(sample, picked)


class Select(Processor[Needs, Any], Generic[Needs]):
    """A stage that sorts, crops or filters a point set. Write `rows`, which returns row numbers or a mask.

    The point set is that of the named first axis in `Needs`. If `Needs` has several, name one with the second
    base `Resamples[Literal["n"]]`.

    Every tensor and NumPy array on that point set follows, and they become a new point set. The types on the
    edge decide which keys those are, so a volume with as many rows as the surface stays as it is. A key that
    no type declares follows if it has as many rows. An index into the rows goes stale.

    If `rows` is annotated with `Bool`, the stage is a filter, and no collator may stack what it leaves.

    >>> import torch
    >>> from typing import TypedDict
    >>> from jaxtyping import Float
    >>> class Heights(TypedDict):
    ...     z: Float[torch.Tensor, "n"]
    >>> class AboveGround(Select[Heights]):
    ...     def rows(self, sample: Heights) -> torch.Tensor:
    ...         return sample["z"] > 0
    >>> AboveGround()({"z": torch.tensor([2.0, -1.0, 3.0]), "label": torch.tensor([7, 8, 9])})
    {'z': tensor([2., 3.]), 'label': tensor([7, 9])}
    """

    @abstractmethod
    def rows(self, sample: Needs, /) -> "Tensor | NDArray[Any] | Sequence[int]":
        """The rows to keep: their numbers in the order wanted, or a bool mask with an entry for each row."""

    def __call__(self, sample: Needs, /) -> Any:
        """A new record, in which every key of the point set has the rows that `rows` picks."""
        record: Any = sample
        return self._applied(self._selection(record), record)

    def _applied(self, selection: Selection, sample: Mapping[str, Any]) -> dict[str, Any]:
        return selection.applied(sample)

    def _selection(self, sample: Any) -> Selection:
        contract = self._contract
        assert isinstance(contract, Selects)
        declared = contract.followers(per_thread.call.edge().produced)
        leader = contract.leader
        unread = peek(sample, leader)
        total = unread.shape[0] if isinstance(unread, Lazy) else len(value_at(sample, leader))
        axes = {}
        for key in sample:
            shape = getattr(peek(sample, key), "shape", ())
            places = declared.get(key, (0,) if tuple(shape[:1]) == (total,) else ())
            if any(at >= len(shape) or shape[at] != total for at in places):
                raise failure(
                    f"{quoted(key)} has the shape {list(shape)}, but {quoted(leader)} has {total} rows."
                )
            if places:
                axes[key] = places
        returned = self.rows(sample)
        try:
            return Selection(row_numbers(returned, total), total, axes)
        except ValueError as fault:
            raise invalid_output(per_thread.call, f"`rows` returned {fault}") from None

    def _declared_hints(self) -> tuple[Any, Any]:
        return (type_arguments(self, Select) or function_hints(self.rows))[0], dict[str, Any]

    def _declared_contract(self) -> Contract:
        needs = signature_schema(self.input_type, self)
        if not isinstance(needs, Record) or not needs.fields:
            raise InvalidTypeSignatureError(
                f"{self.name} must say whose rows it picks: write Select[Needs] with a TypedDict."
            )
        return Selects(needs, resampled_axes(self), schema_of(function_hints(self.rows)[1], self))


def row_numbers(returned: Any, total: int) -> "NDArray[np.int64]":
    """The row numbers that a mask or a list of them stands for. A ValueError describes what is neither."""
    import numpy as np

    rows = np.asarray(returned.detach().cpu() if is_tensor(returned) else returned)
    came = f"{rows.dtype} of the shape {list(rows.shape)}"
    if rows.dtype == bool:
        if rows.shape in ((total,), (total, 1)):
            return np.flatnonzero(rows)
        fault = f"{came}, but a mask has one entry for each of the {total} rows"
    elif rows.dtype == np.uint8:
        fault = f"{came}, which torch takes for a mask and NumPy for row numbers. Give bool or int64"
    elif rows.shape[1:] not in ((), (1,)) or not rows.ndim or (rows.size and rows.dtype.kind not in "iu"):
        fault = f"{came}, but must be a list of row numbers, or a mask"
    elif rows.size and not 0 <= rows.min() <= rows.max() < total:
        fault = f"{rows.min()} to {rows.max()}, but the rows are 0 to {total - 1}"
    else:
        return rows.astype(np.int64).reshape(-1)
    raise ValueError(fault)


class ShortensAxes(ABC):
    """A stage that keeps a part of each axis of a grid, so that a made-up grid must leave it room."""

    @abstractmethod
    def size_before(self, axis: str, size: int) -> int:
        """How many points an axis needs before this stage, for at least `size` to be left after it."""
