"""A shuffled store against PhysicsNeMo's MeshReader, on the same rows in its own format.

MeshReader reads one run of rows from each domain and stops there. typedflow reads 32, and makes a batch.
"""

import importlib
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from benchmarks.cases import LARGE, config_for, store_of
from benchmarks.disk import cold_medians, from_store, report_cold, warm_medians
from benchmarks.timing import Job, report
from typedflow.aero import open_dataset

PEER = "PhysicsNeMo's MeshReader"


def _imported(name: str) -> Any:
    # Its meshes import its models, which alone use timm; that would bring torchvision and another torch.
    for module in (
        "timm",
        "timm.layers",
        "timm.layers.attention",
        "timm.models",
        "timm.models.swin_transformer",
    ):
        sys.modules.setdefault(module, MagicMock(Attention=type("Attention", (), {})))
    return importlib.import_module(name)


def _mesh_readers(store: Path) -> Job:
    mesh_type = _imported("physicsnemo.mesh").Mesh
    reader_type = _imported("physicsnemo.datapipes.readers.mesh").MeshReader
    sample = open_dataset(config_for(LARGE, "points", use_physics_features=True, dataset={"root": store}))[0]
    readers = []
    for domain, drawn in zip(("surface", "volume"), LARGE.drawn, strict=True):
        fields = {key: value for key, value in sample.items() if key.startswith(domain)}
        mesh = mesh_type(points=fields.pop(f"{domain}_position"), point_data=fields)
        mesh.save(str(store.parent / domain / "run_0.pmsh"))
        readers.append(reader_type(store.parent / domain, subsample_n_points=drawn))
        if len(readers[-1][0][0].points) != drawn:
            raise SystemExit(f"{PEER} gives other rows than were asked for.")
    # Without a generator, each call draws another run.
    return lambda: [reader[0] for reader in readers]


def main() -> None:
    with store_of(LARGE) as store:
        jobs = {"typedflow": from_store(LARGE, store, 32), PEER: _mesh_readers(store)}
        work = f"Shuffled store, {LARGE.name}"
        report_cold(work, cold_medians(jobs, store.parent, rounds=31))
        report(f"{work}, warm cache", warm_medians(jobs, store.parent))
