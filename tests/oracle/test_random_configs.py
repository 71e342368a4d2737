import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from pprint import pformat

import pytest
import yaml

from .reference.scenario import Scenario
from .reference.steps import CalmWind, RandomRotation, RelativeToWind
from .running import find_faults
from .scenarios import draw_scenario
from .structures import scenarios as structured
from .structures import traits as structured_traits
from .structures.trial import StructuredTrial
from .traits import ALL_TRAITS, choose_default_seeds, seeds_reaching, traits_of
from .trial import Trial

DEFAULT_SEEDS = choose_default_seeds(40)
STRUCTURED_SEEDS = seeds_reaching(
    structured_traits.ALL_TRAITS, lambda seed: structured_traits.traits_of(structured.draw_scenario(seed))
)


def chosen_seeds(default: Sequence[int]) -> Sequence[int]:
    """`ORACLE_SEEDS` is one seed, or the first and the last, as in `100-599`."""
    first, _, last = os.environ.get("ORACLE_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else default


def judge(scenario: Scenario, folder: Path, heading: str, kind: type[Trial] = Trial) -> None:
    faults = find_faults(scenario, folder, kind)
    for check, fault in faults.items():
        fault.add_note(f"Found by: {check}")
    if faults:
        config = yaml.safe_dump(kind.make_config(scenario), sort_keys=False, default_flow_style=None)
        drawn = pformat(scenario, width=110, compact=True)
        raise ExceptionGroup(f"{heading}\n\n{drawn}\n\n{config}", list(faults.values()))
    shutil.rmtree(folder)  # A long run would fill the disk.


@pytest.mark.parametrize("seed", chosen_seeds(DEFAULT_SEEDS))
def test_a_random_config_agrees_with_the_oracle(seed, tmp_path):
    judge(draw_scenario(seed), tmp_path, f"Run it again with ORACLE_SEEDS={seed}.")


@pytest.mark.parametrize("seed", chosen_seeds(STRUCTURED_SEEDS))
def test_random_time_graphs_and_grids_agree_with_the_oracle(seed, tmp_path):
    heading = f"Run it again with ORACLE_SEEDS={seed}."
    judge(structured.draw_scenario(seed), tmp_path, heading, StructuredTrial)


# Combinations that only a long run draws, and that have had a fault. A seed would not keep them.
RARE_SCENARIOS = {
    "an overwritten vector turns with its case": Scenario(
        seed=0,
        dim=3,
        keys=["volume_position", "volume_label", "volume_velocity", "wind"],
        rows=[{"volume": 60}] * 3,
        options={"num_volume_points": 16},
        transforms=[RelativeToWind(), CalmWind()],
        augmentations=[RandomRotation("z", 60)],
    ),
}


@pytest.mark.parametrize("name", RARE_SCENARIOS)
def test_a_rare_config_agrees_with_the_oracle(name, tmp_path):
    judge(RARE_SCENARIOS[name], tmp_path, name)


def test_the_default_seeds_reach_every_trait():
    reached = {trait for seed in DEFAULT_SEEDS for trait in traits_of(draw_scenario(seed))}
    assert reached == ALL_TRAITS
    scenarios = map(structured.draw_scenario, STRUCTURED_SEEDS)
    assert set().union(*map(structured_traits.traits_of, scenarios)) == structured_traits.ALL_TRAITS


def test_the_oracle_imports_nothing_that_it_judges():
    imports = "import sys, tests.oracle.reference.trajectories"
    code = imports + "; sys.exit(bool({'typedflow', 'torch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
