from pathlib import Path

import pytest

_IMPORTS = """
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, source, stage
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset
from typedflow.loader import Loader
from typedflow.stages import DefaultCollator, PointSampling, RenameKeys

config = AeroConfig.load("car.yaml")
draw = PointSampling(("position", "pressure"), 2)
rename = RenameKeys({"pressure": "target"})
"""


@pytest.fixture(scope="session")
def program():
    """The text that each case goes on from. It is read by checkers, and never run."""
    return Path(__file__).with_name("program.py").read_text() + _IMPORTS
