import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from pprint import pformat

import pytest
import yaml

from .files import make_config
from .running import find_faults
from .scenarios import draw_scenario
from .traits import ALL_TRAITS, choose_default_seeds, traits_of

DEFAULT_SEEDS = choose_default_seeds(40)


def chosen_seeds() -> Sequence[int]:
    """`ORACLE_SEEDS` is one seed, or the first and the last, as in `100-599`."""
    first, _, last = os.environ.get("ORACLE_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else DEFAULT_SEEDS


@pytest.mark.parametrize("seed", chosen_seeds())
def test_a_random_config_agrees_with_the_oracle(seed, tmp_path):
    scenario = draw_scenario(seed)
    faults = find_faults(scenario, tmp_path)
    for check, fault in faults.items():
        fault.add_note(f"Found by: {check}")
    if faults:
        config = yaml.safe_dump(make_config(scenario), sort_keys=False, default_flow_style=None)
        drawn = pformat(scenario, width=110, compact=True)
        report = f"Run it again with ORACLE_SEEDS={seed}.\n\n{drawn}\n\n{config}"
        raise ExceptionGroup(report, list(faults.values()))
    shutil.rmtree(tmp_path)  # A long run would fill the disk.


def test_the_default_seeds_reach_every_trait():
    reached = {trait for seed in DEFAULT_SEEDS for trait in traits_of(draw_scenario(seed))}
    assert reached == ALL_TRAITS


def test_the_oracle_imports_nothing_that_it_judges():
    code = (
        "import sys, tests.oracle.reference.oracle; sys.exit(bool({'typedflow', 'torch'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
