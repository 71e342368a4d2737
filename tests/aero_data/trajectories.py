"""Made-up trajectories on disk, and configs for the real sets that have time or many cases in a file."""

import numpy as np

from typedflow.aero import AeroConfig

U = "volume_u"
ROWS = 24
LINE = np.linspace(0, 1, ROWS, endpoint=False, dtype=np.float32)[:, None]


def wave(seed, steps=12, decay=0.05):
    """`[steps, ROWS, 2]`, which travels and dies away."""
    rng = np.random.default_rng(seed)
    time, (speed, height) = np.arange(steps)[:, None, None], rng.uniform([0.02, 1], [0.05, 2])
    phases = 2 * np.pi * (LINE - speed * time + rng.random(2))
    return (height * np.exp(-decay * time) * (np.sin(phases) + np.array([0.5, 0]))).astype(np.float32)


def write(root, cases, **others):
    """`cases` has the outputs by name. Each of `others` is a function of the name and the outputs."""
    for name, u in cases.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        arrays = {"x": LINE, "u": u, "t": np.arange(len(u)) / 10}
        np.savez(root / name / "flow.npz", **arrays | {key: make(name, u) for key, make in others.items()})


def config_for(root, time=None, test=(), fields=None, specs=None, **keys):
    sources = {
        "volume_position": {"array": "x", "axes": "row channel"},
        U: {"array": "u", "axes": "time row channel", "times": "t"},
        **(fields or {}),
    }
    dataset = {"root": root, "fields": {key: {"file": "flow.npz", **each} for key, each in sources.items()}}
    return AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 1, "volume_output_dims": {"u": 2}, **(specs or {})},
            "dataset": dataset | ({"splits": {"test": list(test)}} if test else {}),
            "num_volume_points": "all",
            "time": time or {},
            **keys,
        }
    )


def real_config(shared_data, name, **keys):
    foam, series = {"file": "case.foam", "block": "internalMesh"}, "step_{time}/volume.vtu"
    sets = {
        "darcy": {
            "data_specs": {"position_dim": 2, "volume_output_dims": {"u": 1}, "volume_feature_dim": {"k": 1}},
            "grid": {"domain": "volume"},
            "use_physics_features": True,
            "dataset": {
                "root": shared_data / "formats/darcy_grid",
                "files": "*.pt",
                "splits": {"test": "darcy_test_16.pt"},
                "fields": {U: {"array": "y", "axes": "case x y"}, "k": {"array": "x", "axes": "case x y"}},
            },
        },
        "burgers": {
            "data_specs": {"position_dim": 1, "volume_output_dims": {"u": 1}},
            "grid": {"domain": "volume"},
            "time": {"history": 2},
            "dataset": {
                "root": shared_data / "formats/burgers_times",
                "splits": {"test": "*/3[5-9]?"},
                "fields": {U: {"file": "burgers_test_16.pt", "array": "y", "axes": "case time x"}},
            },
        },
        "airfoils": {
            "data_specs": {
                "position_dim": 2,
                "volume_output_dims": {"u": 1},
                "conditioning_dims": {"mach": 1},
            },
            "dataset": {
                "root": shared_data / "formats/npy_stacked_airfoil",
                "splits": {"test": "*/?5"},
                "fields": {
                    "volume_position": {"file": "coords_airfoil.npy", "axes": "channel row"},
                    U: {"file": "snapshots_p_airfoil.npy", "axes": "case row"},
                    "mach": {"file": "params.npy", "axes": "case channel"},
                },
            },
        },
        "cavity": {
            "data_specs": {"position_dim": 3, "volume_output_dims": {"u": 3, "p": 1}},
            "time": {},
            "dataset": {
                "root": shared_data / "formats",
                "cases": "openfoam_cavity",
                "fields": {
                    "volume_position": foam,
                    U: {**foam, "array": "U", "time": "all"},
                    "volume_p": {**foam, "array": "p", "time": "all"},
                },
            },
        },
        "pitching": {
            "data_specs": {"position_dim": 2, "volume_output_dims": {"u": 2}},
            "time": {},
            "dataset": {
                "root": shared_data / "cfd",
                "cases": "*pitching",
                "fields": {"volume_position": series, U: {"file": series, "array": "Velocity"}},
            },
        },
    }
    return AeroConfig.model_validate(sets[name] | keys)
