"""A short cut for cases that are float32 .npy files, as all those of a store are."""

import os
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from typedflow.data.formats.arrays import read_npy
from typedflow.data.layout import Layout
from typedflow.data.precision import are_coarse
from typedflow.schema.errors import DataError
from typedflow.specs.fields import SampleField

_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class NpyCases:
    """Reads the files that need no search, conversion or message, and leaves all others to CaseReader."""

    root: str
    fields: dict[str, SampleField]
    names: dict[str, str]
    """Each key's file."""
    unlisted: frozenset[str]
    """The keys that the config names no file for, and that another kind of file could hold too."""
    mmap: bool
    is_store: bool = False
    """A store's positions were judged when they were converted, so no row of theirs is read here."""

    @classmethod
    def of(cls, layout: Layout, fields: dict[str, SampleField], is_store: bool) -> Self | None:
        """None for a config that asks for more than reading the files."""
        names = {key: f"{key}.npy" for key in fields}
        for key, source in layout.sources.items():
            if key in names:
                given = source.model_dump(exclude_defaults=True, exclude={"at"})
                if given.keys() != {"file"} or not given["file"].endswith(".npy"):
                    return None
                names[key] = given["file"]
        if layout.origin or layout.case_files:
            return None
        unlisted = frozenset(fields.keys() - layout.sources.keys())
        return cls(str(layout.root), fields, names, unlisted, layout.mmap, is_store)

    def path(self, case: str, key: str) -> str:
        return f"{self.root}/{case}/{self.names[key]}"

    def read(self, case: str) -> dict[str, Tensor] | None:
        try:
            return self._read(case)
        except (DataError, OSError):
            return None

    def _read(self, case: str) -> dict[str, Tensor] | None:
        present = os.listdir(f"{self.root}/{case}")  # noqa: PTH208
        if any(not name.endswith(".npy") and name.rpartition(".")[0] in self.unlisted for name in present):
            return None
        tensors = {}
        rows: dict[str, int] = {}
        for key, field in self.fields.items():
            if field.optional and key in self.unlisted and self.names[key] not in present:
                continue
            array = read_npy(self.path(case, key), self.mmap)
            if array.dtype != _FLOAT32 or not array.ndim or not array.size or not array.flags.carray:
                return None
            if field.domain is None:
                wanted: tuple[int, ...] = (field.width,)
            else:
                wanted = rows.setdefault(field.domain, len(array)), field.width
                array = array[:, None] if array.ndim == 1 else array
            if array.shape != wanted or (
                field.role == "position" and not self.is_store and are_coarse(array)
            ):
                return None
            tensors[key] = torch.from_numpy(array)
        return tensors
