"""Small graphs whose edges can be found by brute force."""

import torch

from typedflow.aero import AeroConfig, AeroMultistagePipeline

SPECS = {"position_dim": 2, "domains": {"volume": {"output_dims": {"heat": 1}}}}
EDGES = "volume_edge_index"


def config_for(edges="mesh", specs=SPECS, stages=(), **more):
    settings = {"data_specs": specs, "graph": {"domain": "volume", "edges": edges}, "seed": 0, **more}
    return AeroConfig.model_validate(settings, stages=stages)


def pipeline_for(*arguments, **keywords):
    return AeroMultistagePipeline(config_for(*arguments, **keywords))


def ring(rows, index=0):
    """Random points, each joined to the next. The heat is the row's number."""
    first = torch.arange(rows)
    second = first.roll(-1)
    return {
        "volume_position": torch.rand(rows, 2, generator=torch.Generator().manual_seed(rows)),
        "volume_heat": first[:, None].float(),
        EDGES: torch.stack([torch.cat([first, second]), torch.cat([second, first])]),
        "index": index,
    }


def pairs(edges):
    """As a sorted list, in which a duplicate would show."""
    return sorted(map(tuple, edges.T.tolist()))


def undirected(given):
    return sorted({pair for a, b in given if a != b for pair in ((a, b), (b, a))})
