"""A scenario, set up as a user would, beside its oracle."""

from functools import cached_property
from pathlib import Path

import yaml

from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure, open_dataset
from typedflow.loader import Loader

from . import user_steps
from .checks import CHECKS
from .files import case_name, make_config, write_case
from .reference.oracle import Oracle
from .reference.scenario import Scenario
from .reference.steps import AUGMENTATIONS, TRANSFORMS

_STAGES = [
    getattr(user_steps, step.__name__)
    for step in dict.fromkeys([*TRANSFORMS, *AUGMENTATIONS])
    if hasattr(user_steps, step.__name__)
]


def _load(path: Path) -> AeroConfig:
    return AeroConfig.load(path, stages=_STAGES)


class Trial:
    oracle_type, make_config, checks = Oracle, staticmethod(make_config), CHECKS

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.scenario, self.folder, self.oracle = scenario, folder, self.oracle_type(scenario)
        self.write_cases(folder / "cases")
        source = in_use = folder / "config.yaml"
        source.write_text(yaml.safe_dump(self.make_config(scenario), sort_keys=False))
        if scenario.store:
            blocks = {} if scenario.draw_blocks is None else {"draw_blocks": scenario.draw_blocks}
            config = _load(source).model_copy(update=blocks, stages=_STAGES)
            convert(config, folder / "store", shuffle=scenario.store == "shuffled", seed=scenario.seed)
            in_use = folder / "store" / "config.yaml"
        measure(_load(in_use if scenario.measures_store else source)).statistics.save(folder / "stats.yaml")
        self.source_config, self.config = _load(source), _load(in_use)
        self.dataset = open_dataset(self.config, "train")

    def write_cases(self, root: Path) -> None:
        for number, case in enumerate(self.oracle.sources):
            write_case(root / case_name(number), case, self.scenario)

    @cached_property
    def pipeline(self) -> AeroMultistagePipeline:
        return AeroMultistagePipeline(self.config)

    def open_held_out(self, *, targets: bool = True):
        return open_dataset(self.config, "test", targets=targets)

    def make_loader(self, batch_size: int, *, dataset=None, pipeline=None, workers: int = 0) -> Loader:
        return Loader(
            self.dataset if dataset is None else dataset,
            pipeline or self.pipeline,
            batch_size=batch_size,
            shuffle=True,
            seed=self.scenario.seed,
            num_workers=workers,
        )
