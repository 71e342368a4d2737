"""A structured scenario, set up as a user would, and its checks."""

from pathlib import Path

from ..reference.trajectories import StructuredOracle
from ..trial import Trial
from .batches import check_batches, check_evaluation_batches, check_samples, check_statistics
from .files import make_config, write_cases
from .rollouts import check_prediction, check_rollout


class StructuredTrial(Trial):
    oracle_type, make_config = StructuredOracle, staticmethod(make_config)
    checks = (
        check_samples,
        check_statistics,
        check_batches,
        check_evaluation_batches,
        check_prediction,
        check_rollout,
    )

    def write_cases(self, root: Path) -> None:
        write_cases(root, self.oracle)
