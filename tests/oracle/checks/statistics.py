"""The statistics file describes the training cases, after the transforms."""

import yaml

from .comparing import assert_close


def check_statistics(trial) -> None:
    written = yaml.safe_load((trial.folder / "stats.yaml").read_text())
    assert written["position_scaling"] == trial.scenario.options.get("position_scaling", "isotropic")
    for name, expected in trial.oracle.statistics.items():
        assert name in written, f"the statistics lack {name}"
        assert_close(written[name], expected, name)
