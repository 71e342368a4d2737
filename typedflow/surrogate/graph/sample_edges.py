"""The edges that a sample holds: their type, and their values once they are checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.data.edges import EdgeIndex, ends_of, is_undirected, rows_fault, undirected
from typedflow.data.fields import Field
from typedflow.schema import dtypes
from typedflow.schema.axes import Axis, Origin, fixed
from typedflow.schema.edges import Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.draws import EDGES
from typedflow.schema.nodes import ON_ROWS, TENSOR, Array, IndexInto, Record
from typedflow.schema.records import tensors_at
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.specs.fields import edges_key
from typedflow.stages.rows import array_at, form_at

ANY_EDGES = Array(TENSOR, dtypes.INT64, (fixed(2), Axis()))


def edges_among(rows: Axis | None, edge: Edge) -> Array:
    """The type of new edges."""
    index = IndexInto(rows) if rows and rows.name else None
    return ANY_EDGES.changed(shape=(fixed(2), edge.new_axis(EDGES, Origin.DRAWN)), index=index)


@dataclass(frozen=True)
class MakesEdges(Effect):
    """Edges among the rows of `position`: new ones, or the old ones through `numbers`, which it uses up."""

    position: str
    key: str
    numbers: tuple[str, ...] = ()

    def use(self, record: Record) -> KeyUse:
        use = KeyUse((self.position, *self.numbers), drops=self.numbers)
        return use._replace(picks=(self.key,)) if self.numbers else use._replace(adds=(self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        rows = tensors_at(record, [self.position, *self.numbers], edge, ON_ROWS)[self.position].rows
        spent = dict.fromkeys(self.numbers, f"used up by {edge.path}")
        return record.edited({self.key: edges_among(rows, edge)}, spent)


def with_edges(sample: AnyRecord, domain: str, edges: EdgeIndex, *drop: str) -> dict[str, Any]:
    device = form_at(sample, f"{domain}_position").device
    return edited(sample, {edges_key(domain): torch.from_numpy(edges).to(device)}, drop)


def with_checked_edges(sample: AnyRecord, domain: str) -> AnyRecord:
    """The sample with its edges checked, and in both directions. A large file's are checked only once."""
    key, position = edges_key(domain), f"{domain}_position"
    form, rows = form_at(sample, key), form_at(sample, position).shape[0]
    if form.dtype != torch.int64 or len(form.shape) != 2 or form.shape[0] != 2:
        raise failure(f"{quoted(key)} is {form.dtype} {list(form.shape)}, but must be int64 [2, edges].")
    ends, is_ready = form.compute_once(_survey) if isinstance(form, Field) else _survey(edges_at(sample, key))
    if fault := rows_fault(ends, rows, domain):
        raise failure(f"{quoted(key)} {fault}")
    return sample if is_ready else with_edges(sample, domain, undirected(edges_at(sample, key)))


def edges_at(sample: AnyRecord, key: str) -> EdgeIndex:
    """A sample's edges, perhaps as a view of their file: neither keep it nor write to it."""
    return np.asarray(array_at(sample, key), np.int64)


def _survey(edges: NDArray[Any]) -> tuple[tuple[int, int], bool]:
    ends = ends_of(edges)
    return ends, ends[0] >= 0 and is_undirected(edges)
