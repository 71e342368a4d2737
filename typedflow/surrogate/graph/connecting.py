"""Giving the drawn rows their edges: those of the mesh among them, or those to their neighbours."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.data.config.structure import Neighbours
from typedflow.data.edges import Pairs, among, both_ways
from typedflow.data.nearby import nearest_pairs, pairs_within
from typedflow.data.remembering import remembered
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.draws import extent_after
from typedflow.schema.errors import DataError
from typedflow.schema.nodes import ON_ROWS, Record
from typedflow.schema.records import tensors_at
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.specs.fields import edges_key
from typedflow.stages.rows import array_at, shared_rows
from typedflow.surrogate.draws import Draw
from typedflow.surrogate.graph.sample_edges import (
    ANY_EDGES,
    MakesEdges,
    edges_among,
    edges_at,
    with_checked_edges,
    with_edges,
)


class MeshEdges(KeyStage[()]):
    """Keeps the edges whose rows are both picked, and numbers them as the rows will be once they are read."""

    writes_through_torch_only = True

    def __init__(self, domain: str, draw: Draw, is_whole: bool) -> None:
        super().__init__()
        self.domain, self.draw, self.is_whole = domain, draw, is_whole

    def __call__(self, sample: AnyRecord, /) -> Any:
        sample, picked = with_checked_edges(sample, self.domain), sample[self.draw.key]
        if isinstance(picked.rows, slice) and picked.count == shared_rows(
            sample, [f"{self.domain}_position"]
        ):
            return sample
        return with_edges(
            sample, self.domain, both_ways(among(edges_at(sample, edges_key(self.domain)), picked.numbers))
        )

    def _declared_contract(self) -> Contract:
        effect = _KeepsEdges(f"{self.domain}_position", edges_key(self.domain), self.draw, self.is_whole)
        return Edits((effect,), on_tensors=True)


class NeighbourEdges(KeyStage[()]):
    """Joins the rows that lie close together. For a whole case, the process remembers the edges."""

    writes_through_torch_only = True

    def __init__(self, domain: str, rule: Neighbours, is_whole: bool) -> None:
        super().__init__()
        self.domain, self.nearest, self.radius, self.is_whole = domain, rule.nearest, rule.radius, is_whole

    def __call__(self, sample: AnyRecord, /) -> Any:
        positions = np.ascontiguousarray(array_at(sample, key := f"{self.domain}_position"))

        def find() -> Pairs:
            try:
                if self.radius is None:
                    return nearest_pairs(positions, self.nearest or 0)
                return pairs_within(positions, self.radius)
            except DataError as error:
                raise failure(f"{quoted(key)} {error}") from None

        if not self.is_whole:
            return with_edges(sample, self.domain, both_ways(find()))
        # The steps have made the positions, so no file's stamp tells whether they are the same.
        facts = hashlib.blake2b(positions.data).digest(), positions.shape, self.nearest, self.radius
        return with_edges(sample, self.domain, both_ways(remembered(facts, find)))

    def _declared_contract(self) -> Contract:
        return Edits((MakesEdges(f"{self.domain}_position", edges_key(self.domain)),), on_tensors=True)


@dataclass(frozen=True)
class _KeepsEdges(Effect):
    position: str
    key: str
    draw: Draw
    is_whole: bool

    def use(self, record: Record) -> KeyUse:
        return KeyUse((self.key,), picks=() if self.is_whole else (self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        tensors_at(record, [self.key], edge, ANY_EDGES)
        points = tensors_at(record, [self.position], edge, ON_ROWS)[self.position]
        rows = replace(self.draw.axis(edge), extent=extent_after([points.rows], self.draw.count_asked))
        return record.edited({self.key: edges_among(rows, edge)})
