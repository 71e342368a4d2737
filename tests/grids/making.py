"""Small grids whose values tell where they lie."""

import torch

from typedflow.aero import AeroConfig, AeroMultistagePipeline

LAYOUTS = ("channels_first", "channels_last")
STATISTICS = {
    "raw_pos_min": -1,
    "raw_pos_max": 3,
    "volume_u_mean": [1, -2],
    "volume_u_std": [3, 0.5],
    "volume_p_mean": 5,
    "volume_p_std": 2,
    "volume_a_mean": 1,
    "volume_a_std": 4,
}
NORMALIZED = {"normalize": True, "dataset_statistics": STATISTICS}


def config_of(dimensions=2, layout="channels_first", stages=(), specs=None, **keys):
    volume = {
        "output_dims": {"u": 2, "p": 1},
        "feature_dim": {"volume_a": 1, "volume_b": 2},
        "auxiliary_dims": {"weight": 1},
    }
    kinds = {"volume_u": "vector", "volume_b": "scalar"} if dimensions == 2 else {}
    data_specs = {"position_dim": dimensions, "domains": {"volume": volume}, "kinds": kinds}
    given = {
        "data_specs": {**data_specs, **(specs or {})},
        "use_physics_features": True,
        "grid": {"domain": "volume", "layout": layout},
    }
    return AeroConfig.model_validate(given | keys, stages=stages)


def pipeline_of(*arguments, **keys):
    return AeroMultistagePipeline(config_of(*arguments, **keys))


def points_of(*coordinates):
    return torch.stack(torch.meshgrid(*coordinates, indexing="ij"), -1).flatten(0, -2)


def case_of(shape, index=0, steps=()):
    generator = torch.Generator().manual_seed(index)
    points = points_of(*(torch.linspace(0, 1, size) for size in shape))
    widths = {
        "volume_u": (*steps, 2),
        "volume_p": (*steps, 1),
        "volume_a": (1,),
        "volume_b": (2,),
        "weight": (1,),
    }
    values = {key: torch.randn(len(points), *width, generator=generator) for key, width in widths.items()}
    return {"volume_position": points, **values, "volume_shape": torch.tensor(shape), "index": index}


def spread(case, key):
    """A key as `[x, y, ..., width]`."""
    return case[key].unflatten(0, case["volume_shape"].tolist())


def laid_out(values, layout):
    """`[x, y, width]` as in a batch of one."""
    return (values.movedim(-1, 0) if layout == "channels_first" else values)[None]
