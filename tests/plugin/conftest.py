import pytest
import yaml

from tests.plugin import checking, edges, random_chains

WALL = {"output_dims": {"pressure": 1}, "auxiliary_dims": {"surface_normals": 3, "surface_area": 1}}
SPECS = {"position_dim": 3, "conditioning_dims": {"speed": 1}, "domains": {"surface": WALL}}
GRID = {"data_specs": {"position_dim": 2, "volume_output_dims": {"u": 1}}, "grid": {"domain": "volume"}}
CONFIGS = {
    "drawn": {"data_specs": SPECS, "num_surface_points": 64},
    "whole": {"data_specs": SPECS, "num_surface_points": "all"},
    **{target: {**GRID, "time": {"target": target}} for target in ("state", "delta")},
}


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    # It needs torch, and some tests of this folder also run without.
    from typedflow.aero.schemas import generate

    folder = checking.make_project(tmp_path_factory.mktemp("plugin"), real_torch=True)
    (folder / "table.py").write_text(edges.program())
    (folder / "random_chains.py").write_text(random_chains.program())
    (folder / "wrong_list.py").write_text(
        "from typedflow import Collator\n"
        "class Total(Collator[int, int]):\n"
        "    def __call__(self, samples: list[str]) -> int:\n"
        "        return len(samples)\n"
    )
    for name, config in CONFIGS.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        generate(folder / f"{name}.yaml", folder / f"{name}_schemas.py")
    return folder


@pytest.fixture(scope="session")
def findings(project):
    """The one run of mypy over the real torch, which takes most of these tests' time."""
    return checking.check(project, ".")
