"""A pipeline in the manner of Noether's tutorial, which builds the same stages whatever the counts."""

import pytest
import torch

from tests.aero.making import case
from typedflow.compat import noether

FIELDS = {"surface": ("pressure", "normals", "sdf"), "volume": ("velocity", "normals", "sdf")}


class Tutorial(noether.MultiStagePipeline):
    def __init__(self, points=0, queries=0, supernodes=0, anchors=0, features=False, **kwargs):
        stages = [noether.DefaultTensorSampleProcessor("surface_sdf", 1, 30, "surface_position")]
        stacked, collators = [], []
        for domain, fields in FIELDS.items():
            keys = {f"{domain}_{field}" for field in ("position", *fields)}
            role = "_anchor" if anchors else "_query" if queries else ""
            if anchors:
                stages += [
                    noether.AnchorPointSamplingSampleProcessor(
                        items=keys,
                        num_points=anchors,
                        to_prefix_and_postfix=lambda key: key.split("_"),
                        to_prefix_midfix_postfix=lambda key: key.split("_"),
                    )
                ]
            else:
                copies = {key: key.replace("_", "_query_") for key in keys}
                if queries:
                    stages += [
                        noether.DuplicateKeysSampleProcessor(copies),
                        noether.PointSamplingSampleProcessor(set(copies.values()), queries),
                    ]
                stages += [noether.PointSamplingSampleProcessor(keys, points)]
            if features:
                parts = {f"{domain}{role}_{field}" for field in fields[1:]}
                stages += [noether.ConcatTensorSampleProcessor(parts, f"{domain}_features", dim=1)]
            renames = {f"{domain}{role}_{fields[0]}": f"{domain}_target", f"{domain}_unknown": "unused"}
            stages += [noether.RenameKeysSampleProcessor(renames)]
            stacked += [f"{domain}{role}_position", f"{domain}_target", *[f"{domain}_features"] * features]
        stages += [noether.SupernodeSamplingSampleProcessor("surface_position", supernodes)]
        collators += [
            noether.DefaultCollator(stacked),
            noether.SparseTensorOffsetCollator("supernode_idx", "surface_position"),
        ]
        super().__init__(preprocessors=stages, collators=collators, postprocessors=[], **kwargs)


@pytest.mark.filterwarnings("ignore::typedflow.TypedflowWarning")
@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize(
    ("counts", "role", "rows"),
    [
        ({"points": 12}, "", 12),
        ({"points": 1_000_000_000}, "", 50),
        ({"points": 12, "queries": 5, "supernodes": 4}, "_query", 5),
        ({"anchors": 8, "supernodes": 4}, "_anchor", 8),
    ],
)
def test_it_runs_in_every_setup_with_its_targets_at_their_points(counts, role, rows, features):
    batch = Tutorial(**counts, features=features)([case(0), case(1)])
    assert batch["volume_target"].shape == (2, rows, 3)
    assert torch.equal(batch["volume_target"], batch[f"volume{role}_position"] + 300)
    assert len(batch["supernode_idx"]) == 2 * counts.get("supernodes", 0)
    assert not features or batch["volume_features"].shape == (2, rows, 4)
