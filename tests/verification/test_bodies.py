import functools

import pytest
import torch

from tests.verification.bodies import SIZES, TABLE
from typedflow import VerificationError, verify

# These keep every key, dtype and shape, so only a test of their values can find them.
OUT_OF_SIGHT = {
    "cloud-centre_over_the_wrong_axis_with_keepdim",
    "cloud-face_centres_over_coordinates",
    "tokens-softmax_over_positions",
    "numpy-degrees_as_radians",
}
ONLY_WARNED = {"cloud-flux_of_a_column_and_a_row", "module-LossOfAColumnAndARow"}


@functools.cache
def outcome(name, wrong, is_stated=True):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        stage = TABLE[name](wrong)
    try:
        report = verify(stage, SIZES if is_stated else None)
    except VerificationError:
        return "fault"
    return "warning" if report.warnings else "unverified" if report.unverified else "passed"


@pytest.mark.parametrize("name", TABLE)
def test_the_right_twin_passes_with_no_remark(name):
    assert outcome(name, False) == "passed"


@pytest.mark.parametrize("name", TABLE)
def test_the_right_twin_is_no_fault_at_guessed_sizes(name):
    assert outcome(name, False, is_stated=False) in ("passed", "unverified")


@pytest.mark.parametrize("name", TABLE)
def test_the_wrong_body(name):
    expected = "passed" if name in OUT_OF_SIGHT else "warning" if name in ONLY_WARNED else "fault"
    assert outcome(name, True) == expected


def test_four_in_five_of_at_least_forty_are_faults():
    assert len(TABLE) >= 40
    assert sum(outcome(name, True) == "fault" for name in TABLE) >= 0.8 * len(TABLE)
