"""Each check takes a `Trial`, and raises where typedflow and the oracle differ."""

from .batches import check_batches, check_evaluation_batches
from .inverse import check_inverse
from .meshes import check_written_meshes
from .prediction import check_input_from_missing_target, check_prediction, check_prediction_without_targets
from .repeats import check_batches_repeat
from .samples import check_samples
from .statistics import check_statistics

CHECKS = [
    check_samples,
    check_statistics,
    check_batches,
    check_evaluation_batches,
    check_batches_repeat,
    check_inverse,
    check_prediction,
    check_prediction_without_targets,
    check_input_from_missing_target,
    check_written_meshes,
]
